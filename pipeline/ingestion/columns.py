"""Finds each role, feature and slice among the columns of the files."""

from dataclasses import replace

from pipeline.config import Config, Feature
from pipeline.config.objectives import is_outcomes
from pipeline.errors import ConfigError, DataError
from pipeline.ingestion.reading.layout import Layout, missing_column, plain
from pipeline.ingestion.reading.rows import (
    column_of,
)

LOGS = ("impressions", "behaviors")


def role_names(config: Config, source: str) -> list[str]:
    """What a source's header is likely to hold."""
    return [_role_spelling(config, source, role) for role in _roles(config, source)]


def _roles(config: Config, source: str) -> list[str]:
    data, keys = config.data, ["user", "item", "time"]
    return {
        "impressions": [role for role in config.roles if role != "kind"],
        "outcomes": keys + ["impression"] * ("impression" in config.roles),
        "behaviors": ["user", "time"]
        + ["item"] * data.events_have_item
        + ["kind"] * data.event_kinds,
        "items": ["item"],
        "users": ["user"],
    }[source.partition("/")[0]]


def with_roles(config: Config, source: str, layouts: list[Layout]) -> list[Layout]:
    """Some roles are read where the first file has them."""

    def present(*roles: str) -> list[str]:
        given = (role for role in roles if role in config.roles)
        declined = {role for role, name in config.sources[source].columns.items() if name is None}
        spellings = {r: _role_spelling(config, source, r) for r in given if r not in declined}
        return [role for role, spelling in spellings.items() if layouts[0].find(spelling)]

    roles = _roles(config, source)
    if is_outcomes(source):
        by_id = present("impression")
        roles = by_id + present("time") if by_id else roles[:3]
    if (source == "behaviors" or is_outcomes(source)) and "user" in roles:
        roles += present("visitor")
    located = [
        {role: _locate_role(config, source, role, each) for role in roles} for each in layouts
    ]
    for layout, columns in zip(layouts, located, strict=True):
        named = [column for role, column in columns.items() if role != "history"]
        if len(set(named)) < len(named):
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
    for label in config.labels:
        if label.key == role and label.name in config.objectives:
            raise missing_column(wanted, f"objectives.{label.name}.column", [layout])
    own = source != "impressions" or role in config.data.impressions.columns
    raise missing_column(wanted, f"{layout.key if own else 'data'}.columns.{role}", [layout])


def _locate_feature(config: Config, source: str, name: str, layout: Layout) -> str:
    wanted = _spelling(config, source, name)
    if found := layout.find(wanted):
        return found
    if layout.format == "json":  # a key may first appear past the head
        return wanted
    raise missing_column(wanted, f"features.{name}", [layout])


def place_features(config: Config, layouts: dict[str, list[Layout]]) -> dict[str, list[str]]:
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


def place_slices(config: Config, layouts: dict[str, list[Layout]]) -> dict[str, list[str]]:
    placed: dict[str, list[str]] = {source: [] for source in layouts}
    sources = [source for source in layouts if source in ("impressions", "items", "users")]
    for name in config.slice_columns:
        holders = [s for s in sources if any(layout.find(name) for layout in layouts[s])]
        if not holders:
            raise missing_column(name, "gate.slices", [layouts[source][0] for source in sources])
        if plain(name) == plain(_role_spelling(config, holders[0], "user")):
            raise ConfigError(f"gate.slices: {name!r} is the user's id, which no report shows.")
        placed[holders[0]].append(name)
    return placed


def with_slices(names: list[str], layout: Layout) -> Layout:
    columns = {}
    for name in names:
        if not (found := layout.find(name)) and layout.format != "json":
            raise missing_column(name, "gate.slices", [layout])
        columns[f"slice/{name}"] = found or name
    return replace(layout, columns=layout.columns | columns)


def with_columns(config: Config, source: str, features: list[str], layout: Layout) -> Layout:
    columns = {column_of(n): _locate_feature(config, source, n, layout) for n in features}
    read = {column_of(name): config.features[name] for name in features}
    return with_feature_types(replace(layout, columns=layout.columns | columns), read)


def with_feature_types(layout: Layout, read: dict[str, Feature]) -> Layout:
    """`read` has the features by their columns."""
    return replace(
        layout,
        list_separators={c: f.list_separator for c, f in read.items() if f.list_separator},
        vectors={column: f.separator for column, f in read.items() if f.is_vector},
    )
