"""The `features` section, and the roles that features play."""

import re
from typing import Literal, Self

from pydantic import Field, model_validator

from pipeline.config.values import Section

MAX_FEATURES = 200
# Inputs of the served signature, and keys of a request file.
_RESERVED = {"user", "item", "time", "label", "kind", "history", "candidates", "score"}
_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]*")


class Feature(Section):
    """One column that the model uses."""

    of: Literal["item", "user", "context"]
    """What it describes. An item value that changes over time is context."""
    type: Literal["category", "number", "vector"] = "category"
    """Categories are embedded, numbers scaled, and vectors projected to the embedding size."""
    separator: str | None = Field(None, min_length=1)
    """Makes a category multi-valued. A vector needs one only if it is unusual."""
    column: str | None = None
    """The column's name, where it differs from the feature's."""
    embedding: int | None = Field(None, ge=1, le=1024)
    """The embedding size, where it differs from `model.embedding`."""
    in_history: bool = True
    """Whether an item's category or vector also describes the events of a history."""
    known_in_advance: bool = False
    """Vouches that a column which looks like a leak is known before the item is chosen."""

    @model_validator(mode="after")
    def _numbers_are_plain(self) -> Self:
        if self.is_number and (self.separator or self.embedding):
            raise ValueError("a number takes no separator and no embedding")
        return self

    @property
    def is_number(self) -> bool:
        return self.type == "number"

    @property
    def is_category(self) -> bool:
        return self.type == "category"

    @property
    def is_vector(self) -> bool:
        return self.type == "vector"

    @property
    def list_separator(self) -> str | None:
        return self.separator if self.is_category else None

    @property
    def describes_events(self) -> bool:
        return self.of == "item" and not self.is_number and self.in_history


def check_feature_name(name: str) -> str:
    if not _NAME.fullmatch(name):
        reason = "must be a letter followed by letters, digits and underscores"
    elif name.lower() in _RESERVED or name.startswith("history_"):
        reason = "is taken by the served signature"
    else:
        return name
    raise ValueError(f"this name {reason}; choose another and add `column: {name}`")
