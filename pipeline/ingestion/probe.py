"""Reads the head of each file, to learn how to read it and to report mistakes at once."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import date

import polars as pl

from pipeline.config import Config
from pipeline.config.objectives import is_outcomes
from pipeline.errors import DataError
from pipeline.ingestion.columns import (
    LOGS,
    place_features,
    place_slices,
    role_names,
    with_columns,
    with_roles,
    with_slices,
)
from pipeline.ingestion.fingerprint import list_sources
from pipeline.ingestion.reading.files import packaging
from pipeline.ingestion.reading.formats import find_layout, read_head
from pipeline.ingestion.reading.groups import group_files, with_decimal_mark
from pipeline.ingestion.reading.layout import Layout
from pipeline.ingestion.reading.rows import (
    InputFile,
    column_of,
    type_rows,
)
from pipeline.ingestion.reading.times import TimeFormat, settle_format
from pipeline.ingestion.served.sealing import SERVED, as_input
from pipeline.ingestion.set_aside import advice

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
    forgotten: frozenset[str]  # users' keys

    def features_from(self, source: str) -> list[str]:
        read = self.columns.get(source, ())
        return [name for name in self.config.features if column_of(name) in read]

    @property
    def join_keys(self) -> dict[str, str]:
        """For each table of outcomes: `impression` or `user`, by which its rows are gathered."""
        sources = filter(is_outcomes, self.columns)
        return {s: "impression" if "impression" in self.columns[s] else "user" for s in sources}

    @property
    def joins(self) -> list[str]:
        """Those keys, in the order of their joins."""
        return sorted(set(self.join_keys.values()))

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
    forgotten: Iterable[str] = (),
) -> ReadingPlan:
    """`listed` has the sizes of the files to read, if they are already settled."""
    listed = listed or list_sources(config)
    layouts: dict[str, list[Layout]] = {}
    notes, log_bytes = [], 0
    for name, source in config.sources.items():
        sizes = listed[name]
        wanted = role_names(config, name)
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
        layouts[name] = with_roles(config, name, layouts[name])
    features = place_features(config, layouts)
    slices = place_slices(config, layouts)
    files: list[InputFile] = []
    numbers, columns = {}, {}
    for name in layouts:
        located = [with_columns(config, name, features[name], each) for each in layouts[name]]
        located = [with_slices(slices[name], each) for each in located]
        columns[name], first = set(located[0].columns), len(files)
        files += _inspect(config, name, located, first)
        for path, size in listed.get(SERVED + name, {}).items():
            files.append(as_input(path, len(files), name, located[0], config))
            log_bytes += size * _PACKED_RATIO
        numbers[name] = range(first, len(files))
    sizes = {path: size for of_source in listed.values() for path, size in of_source.items()}
    return ReadingPlan(
        config=config,
        groups=group_files(files, [sizes[file.layout.path] for file in files]),
        paths=[file.layout.path for file in files],
        numbers=numbers,
        columns=columns,
        partitions=math.ceil(log_bytes / _PARTITION_BYTES),
        notes=notes,
        refused_days=refused_days or {},
        forgotten=frozenset(forgotten),
    )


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
