"""Reads the head of each file, to learn how to read it and to report mistakes at once."""

import math
from dataclasses import dataclass, replace
from datetime import date

import polars as pl

from pipeline.config import Config
from pipeline.errors import ConfigError, DataError
from pipeline.ingestion.fingerprint import list_sources
from pipeline.ingestion.reading.files import packaging
from pipeline.ingestion.reading.formats import find_layout, read_head
from pipeline.ingestion.reading.groups import group_files, with_decimal_mark
from pipeline.ingestion.reading.layout import Layout, missing_column, plain
from pipeline.ingestion.reading.rows import (
    InputFile,
    column_of,
    type_rows,
)
from pipeline.ingestion.reading.times import TimeFormat, settle_format
from pipeline.ingestion.set_aside import advice

LOGS = ("impressions", "behaviors")
_INSPECTED_FILES = 16
_PARTITION_BYTES = 2**24
_PACKED_RATIO = 4  # about how much smaller a compressed file is
_SAMPLE_ROWS = 2000  # times taken from each file
_HOPELESS_ROWS = 1000  # so many rows, all unreadable, are a wrong setting


@dataclass(frozen=True)
class ReadingPlan:
    """How to read the data."""

    config: Config
    groups: list[list[InputFile]]  # the files, as workers take them
    paths: list[str]  # by file number
    numbers: dict[str, range]  # of each source's files
    columns: dict[str, set[str]]  # those read from each source, by our names
    partitions: int
    notes: list[str]
    refused_days: dict[date, int]  # with their digests

    def features_from(self, source: str) -> list[str]:
        read = self.columns.get(source, ())
        return [name for name in self.config.features if column_of(name) in read]

    @property
    def joins_by_id(self) -> bool:
        return "impression" in self.columns.get("outcomes", ())

    @property
    def features_from_events(self) -> list[str]:
        """The item features that the catalogue takes, wholly or partly, from the behaviour log."""
        return self.features_from("behaviors") if self.config.data.events_have_item else []


def probe(config: Config) -> None:
    """Raises DataError for any mistake that the heads of the files show."""
    make_plan(config)


def make_plan(
    config: Config,
    listed: dict[str, dict[str, int]] | None = None,
    refused_days: dict[date, int] | None = None,
) -> ReadingPlan:
    """`listed` has the sizes of the files to read, if they are already settled."""
    listed = listed or list_sources(config)
    layouts: dict[str, list[Layout]] = {}
    notes, log_bytes = [], 0
    for name, source in config.sources.items():
        sizes = listed[name]
        wanted = [_role_spelling(config, name, role) for role in _roles(config, name)]
        found, last = {}, None
        for path in sizes:
            found[path] = last = find_layout(path, source, config.key_of(name), wanted, last)
        layouts[name] = [layout for layout in found.values() if layout]
        if not layouts[name]:
            raise DataError(
                f"{config.key_of(name)}: {next(iter(sizes))} is empty. Export it again."
            )
        notes += [f"{path} is empty." for path, layout in found.items() if not layout]
        if name in LOGS:
            log_bytes += sum(n * (_PACKED_RATIO if packaging(p) else 1) for p, n in sizes.items())
        layouts[name] = _with_roles(config, name, layouts[name])
    features = _place_features(config, layouts)
    slices = _place_slices(config, layouts)
    files: list[InputFile] = []
    numbers, columns = {}, {}
    for name in layouts:
        located = [_with_columns(config, name, features[name], each) for each in layouts[name]]
        located = [_with_slices(slices[name], each) for each in located]
        numbers[name] = range(len(files), len(files) + len(located))
        columns[name] = set(located[0].columns)
        files += _inspect(config, name, located, len(files))
    return ReadingPlan(
        config=config,
        groups=group_files(files, [listed[file.source][file.layout.path] for file in files]),
        paths=[file.layout.path for file in files],
        numbers=numbers,
        columns=columns,
        partitions=math.ceil(log_bytes / _PARTITION_BYTES),
        notes=notes,
        refused_days=refused_days or {},
    )


def _roles(config: Config, source: str) -> list[str]:
    data = config.data
    return {
        "impressions": ["user", "item", "time"]
        + [role for role in config.roles if role not in ("user", "item", "time", "kind")],
        "outcomes": ["user", "item", "time", "impression"][: 3 + ("impression" in config.roles)],
        "behaviors": ["user", "time"]
        + ["item"] * data.events_have_item
        + ["kind"] * data.event_kinds,
        "items": ["item"],
        "users": ["user"],
    }[source]


def _with_roles(config: Config, source: str, layouts: list[Layout]) -> list[Layout]:
    """Some roles are read where the first file has them."""

    def present(*roles: str) -> list[str]:
        given = (role for role in roles if role in config.roles)
        declined = {role for role, name in config.sources[source].columns.items() if name is None}
        spellings = {r: _role_spelling(config, source, r) for r in given if r not in declined}
        return [role for role, spelling in spellings.items() if layouts[0].find(spelling)]

    roles = _roles(config, source)
    if source == "outcomes":
        by_id = present("impression")
        roles = by_id + present("time") if by_id else roles[:3]
    if source in ("behaviors", "outcomes") and "user" in roles:
        roles += present("visitor")
    located = [
        {role: _locate_role(config, source, role, each) for role in roles} for each in layouts
    ]
    for layout, columns in zip(layouts, located, strict=True):
        if len(set(columns.values())) < len(columns):
            raise DataError(f"data.columns: two roles name the same column of {layout.path}.")
    return [replace(each, columns=c) for each, c in zip(layouts, located, strict=True)]


def _role_spelling(config: Config, source: str, role: str) -> str:
    return config.sources[source].columns.get(role) or config.roles[role]


def _spelling(config: Config, source: str, name: str) -> str:
    """What a source calls a feature."""
    return config.sources[source].columns.get(name) or config.features[name].column or name


def _locate_role(config: Config, source: str, role: str, layout: Layout) -> str:
    wanted = _role_spelling(config, source, role)
    if found := layout.find(wanted):
        return found
    own = source != "impressions" or role in config.data.impressions.columns
    raise missing_column(wanted, f"{layout.key if own else 'data'}.columns.{role}", [layout])


def _locate_feature(config: Config, source: str, name: str, layout: Layout) -> str:
    wanted = _spelling(config, source, name)
    if found := layout.find(wanted):
        return found
    if layout.format == "json":  # a key may first appear past the head
        return wanted
    raise missing_column(wanted, f"features.{name}", [layout])


def _place_features(config: Config, layouts: dict[str, list[Layout]]) -> dict[str, list[str]]:
    """The features that each source gives: a table's if it has the column, else the logs'."""

    def holds(source: str, name: str) -> bool:
        declined = config.sources[source].columns.get(name, "") is None
        wanted = _spelling(config, source, name)
        return not declined and any(layout.find(wanted) for layout in layouts[source])

    placed: dict[str, list[str]] = {source: [] for source in layouts}
    item_logs = LOGS if config.data.events_have_item else LOGS[:1]
    places = {"item": ["items", *item_logs], "user": ["users", LOGS[0]], "context": [LOGS[0]]}
    for name, feature in config.features.items():
        sources = [source for source in places[feature.of] if source in layouts]
        holders = [source for source in sources if holds(source, name)]
        if not holders:
            searched = [layouts[source][0] for source in sources]
            raise missing_column(_spelling(config, sources[0], name), f"features.{name}", searched)
        for source in holders if holders[0] in LOGS else holders[:1]:
            placed[source].append(name)
        if name in config.event_fields:
            if not holds("behaviors", name):
                setting = f"features.{name} describes events (unless it has `in_history: false`)"
                wanted = _spelling(config, "behaviors", name)
                raise missing_column(wanted, setting, layouts["behaviors"][:1])
            placed["behaviors"].append(name)
    return placed


def _place_slices(config: Config, layouts: dict[str, list[Layout]]) -> dict[str, list[str]]:
    placed: dict[str, list[str]] = {source: [] for source in layouts}
    sources = [source for source in layouts if source not in ("behaviors", "outcomes")]
    for name in config.slice_columns:
        holders = [s for s in sources if any(layout.find(name) for layout in layouts[s])]
        if not holders:
            raise missing_column(name, "gate.slices", [layouts[source][0] for source in sources])
        if plain(name) == plain(_role_spelling(config, holders[0], "user")):
            raise ConfigError(f"gate.slices: {name!r} is the user's id, which no report shows.")
        placed[holders[0]].append(name)
    return placed


def _with_slices(names: list[str], layout: Layout) -> Layout:
    columns = {}
    for name in names:
        if not (found := layout.find(name)) and layout.format != "json":
            raise missing_column(name, "gate.slices", [layout])
        columns[f"slice/{name}"] = found or name
    return replace(layout, columns=layout.columns | columns)


def _with_columns(config: Config, source: str, features: list[str], layout: Layout) -> Layout:
    columns = {column_of(n): _locate_feature(config, source, n, layout) for n in features}
    separators = {column_of(n): s for n in features if (s := config.features[n].separator)}
    return replace(layout, columns=layout.columns | columns, list_separators=separators)


def _inspect(config: Config, name: str, layouts: list[Layout], first: int) -> list[InputFile]:
    """Of many files, it reads the heads of a few, unless those leave a doubt."""
    files = [
        InputFile(name, number, layout, TimeFormat(), config.sources[name].decimal)
        for number, layout in enumerate(layouts, first)
    ]
    try:
        times = _time_format(config, name, files[:: math.ceil(len(files) / _INSPECTED_FILES)])
    except DataError:
        times = _time_format(config, name, files)
    return [replace(file, times=times) for file in files]


def _time_format(config: Config, name: str, files: list[InputFile]) -> TimeFormat:
    """Also refuses a file of which nothing can be read."""
    source, key = config.sources[name], config.key_of(name)
    heads = [read_head(file.layout).head(_SAMPLE_ROWS) for file in files]
    if not any(map(len, heads)):
        raise DataError(f"{key}: {files[0].layout.path} has a header but no rows.")
    times = TimeFormat(source.time_format or config.data.time_format, config.data.time_zone)
    if texts := [head["time"] for head in heads if head.schema.get("time") == pl.String]:
        setting = f"{key if source.time_format else 'data'}.time_format"
        times = settle_format(pl.concat(texts), times, source.path, setting)
    for file, head in zip(files, heads, strict=True):
        _, bad = type_rows(head, with_decimal_mark(replace(file, times=times), config), config)
        unreadable = bad.filter(pl.col("value") != "")
        if len(unreadable) == len(head) >= _HOPELESS_ROWS:
            _, row, reason, value = unreadable.row(0)
            raise DataError(
                f"{file.layout.path}: none of its first {len(head):,} rows can be read. "
                f"Row {row}: {reason}, {value!r}.{advice(reason)}"
            )
    return times
