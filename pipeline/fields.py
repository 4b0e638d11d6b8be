"""The one schema: each value that a record holds, and so each that a request sends.

Records, the encoder, the served signatures and the model's widths all derive from it.
"""

from dataclasses import dataclass
from typing import Literal

from pipeline.config import Config, Feature

Owner = Literal["user", "context", "event", "item"]
Type = Literal["id", "category", "list", "number", "vector", "integer"]  # an id is an item's
Role = Literal["input", "label", "training"]  # no caller sends what only training knows
CLOCK_KEYS = ("clock_step", "clock_phase", "clock_slack")  # the parts of a `records.Clock`


@dataclass(frozen=True)
class Field:
    """A record has one value of it for its user, or for each impression, event or item."""

    key: str  # in records
    owner: Owner
    type: Type
    role: Role = "input"
    is_feature: bool = False  # one that the config names
    separator: str | None = None  # of a list

    @property
    def name(self) -> str:
        return self.key.rpartition("/")[2]

    @property
    def input(self) -> str:
        """Its name in the served signatures."""
        return f"history_{self.name}" if self.owner == "event" else self.name

    @property
    def is_embedded(self) -> bool:
        return self.type in ("category", "list")


def block_fields(config: Config) -> list[Field]:
    """All but those that only evaluation reads."""
    own_types: dict[str, Type] = {"item": "id", "kind": "category"}
    of_events = [
        Field(f"event/{name}", "event", own_types[name])
        if name in own_types
        else _of_feature(f"event/{name}", "event", config.features[name])
        for name in config.event_fields
    ]
    return [
        Field("user", "user", "category"),
        *(_of_feature(f"user/{n}", "user", f) for n, f in config.features_of("user").items()),
        Field("user_requests", "user", "integer", "training"),
        Field("by_request", "user", "integer", "training"),
        *(Field(key, "user", "integer", "training") for key in CLOCK_KEYS),
        Field("event/time", "event", "integer"),
        *of_events,
        Field("item", "context", "id"),
        Field("time", "context", "integer"),
        *(
            _of_feature(f"context/{name}", "context", feature)
            for name, feature in config.features_of("context").items()
        ),
        *(Field(label.key, "context", "integer", "label") for label in config.labels),
        *[Field("position", "context", "integer", "training")] * ("position" in config.roles),
        *[Field("weight", "context", "number", "training")] * ("weight" in config.roles),
        *(
            Field(k, "context", "integer", "training")
            for k in ("request", "shown_after", "clicked_after", "sampled")
        ),
    ]


def item_features(config: Config) -> list[Field]:
    return [_of_feature(f"catalog/{n}", "item", f) for n, f in config.features_of("item").items()]


def event_features(config: Config) -> list[Field]:
    """Those that a caller may send with an event, should the catalogue lack its item."""
    names = config.history_features[1:] if config.data.events_have_item else []
    return [_of_feature(f"event/{name}", "event", config.features[name]) for name in names]


def own_numbers(config: Config) -> list[str]:
    """The numbers that an impression has itself, and not through its item."""
    return [name for name, each in config.features.items() if each.is_number and each.of != "item"]


def tallied_fields(config: Config) -> list[str]:
    """Those whose values the catalogue's pages count, so that Transform need not read the log."""
    return ["user", *config.categories, *own_numbers(config)]


def catalog_fields(config: Config) -> list[Field]:
    """Those of a page that are encoded."""
    return [
        Field("catalog_item", "item", "id", "training"),
        Field("catalog_users", "item", "integer", "training"),
        *item_features(config),
    ]


def page_fields(config: Config) -> list[Field]:
    """All but those that only evaluation reads."""
    tallied = tallied_fields(config)
    return [
        *catalog_fields(config),
        Field("catalog_shown", "item", "integer", "training"),
        *(Field(f"token/{name}", "item", "category", "training") for name in tallied),
        *(Field(f"count/{name}", "item", "integer", "training") for name in tallied),
        *(Field(f"size/{name}", "item", "integer", "training") for name in config.vectors),
    ]


def record_fields(config: Config) -> list[Field]:
    """Those that Transform's graph takes. It has nothing to do to a vector."""
    fields = [*block_fields(config), *catalog_fields(config)]
    return [field for field in fields if field.type != "vector"]


def request_fields(config: Config) -> list[Field]:
    """What a caller sends. The features of items are in the model's catalogue."""
    return [field for field in block_fields(config) if field.role == "input"]


def missing_inputs(model_config: Config, config: Config) -> list[str]:
    """What a model trained under `model_config` needs, and one trained under `config` does not."""

    def inputs(config: Config) -> set[tuple[str, Owner, bool | Type]]:
        return {(f.input, f.owner, f.is_embedded or f.type) for f in request_fields(config)}

    return sorted(name for name, *_ in inputs(model_config) - inputs(config))


def _of_feature(key: str, owner: Owner, feature: Feature) -> Field:
    kind: Type = "list" if feature.list_separator else feature.type
    return Field(key, owner, kind, is_feature=True, separator=feature.list_separator)
