"""One user's history and the candidates to rank, built in Python or read from a JSON file."""

import difflib
import json
import reprlib
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, PlainValidator, ValidationError, model_validator
from pydantic_core import ErrorDetails

from serving.errors import BadRequest
from serving.values import read_category, read_item, read_time

Time = Annotated[int, PlainValidator(read_time)]

_SHAPE_RULES = {
    "list_type": "it must be a list",
    "model_type": "it must be an object",
    "too_short": "it must not be empty",
}


class _Open(BaseModel):
    """Which further keys are right depends on the model, so the client checks them."""

    model_config = ConfigDict(extra="allow")

    @property
    def further(self) -> dict[str, Any]:
        return self.__pydantic_extra__ or {}


class Event(_Open):
    """One entry of a history: `time`, and the model's event fields, usually just `item`."""

    time: Time


class Candidate(_Open):
    """An item to score, with any context or item features of its own. A bare id is one too."""

    item: Annotated[str, PlainValidator(read_item)]

    @model_validator(mode="before")
    @classmethod
    def _from_id(cls, value: Any) -> Any:
        return value if isinstance(value, dict | cls) else {"item": value}


class RankingRequest(_Open):
    """User and context features are further keys. None is a missing value."""

    user: Annotated[str, PlainValidator(read_category)]
    time: Time
    """When the candidates will be shown."""
    history: list[Event]
    candidates: list[Candidate] = Field(min_length=1)

    @classmethod
    def parse(cls, tree: object) -> Self:
        """A request from parsed JSON. Raises BadRequest, naming the first few faults."""
        try:
            return cls.model_validate(tree)
        except ValidationError as error:
            raise BadRequest("\n".join(map(_explain, error.errors()[:5]))) from None

    @classmethod
    def from_file(cls, path: str | Path) -> Self:
        try:
            return cls.parse(read_json(Path(path).read_bytes()))
        except OSError as error:
            raise BadRequest(f"cannot be read: {error.strerror}.") from None


def read_json(text: bytes) -> Any:
    try:
        return json.loads(text, object_pairs_hook=_without_repeats)
    except UnicodeDecodeError:
        raise BadRequest("not UTF-8 text; save it as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise BadRequest(f"not one JSON object: {error}.") from None


def nearest(typed: str, known: Iterable[str]) -> str | None:
    names = {name.lower(): name for name in known}
    matches = difflib.get_close_matches(typed.strip().lower(), names, n=1)
    return names[matches[0]] if matches else None


def wrong_value(place: str, value: object, rule: object) -> str:
    return f"{place} is {reprlib.repr(value)}: {rule}."


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise BadRequest(f"the key {key!r} appears {count} times in one object; keep one.")
    return dict(pairs)


def _explain(error: ErrorDetails) -> str:
    steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in error["loc"])
    place = "".join(steps).removeprefix(".") or "the request"
    if error["type"] == "missing":
        others = map(str, error["input"].keys() - RankingRequest.model_fields.keys() - {"item"})
        if typed := nearest(str(error["loc"][-1]), others):
            return f"{place} is required. Is {typed!r} meant to be it?"
        return f"{place} is required" + ("; [] is an empty one." if place == "history" else ".")
    rule = _SHAPE_RULES.get(error["type"], error["msg"].removeprefix("Value error, "))
    return wrong_value(place, error["input"], rule)
