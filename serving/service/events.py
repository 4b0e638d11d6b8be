"""The body of `POST /v1/events`."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

from serving.errors import BadRequest
from serving.request import nearest, read_json, wrong_value
from serving.service.settings import MAX_EVENTS_AT_ONCE, MAX_TEXT_BYTES, SHOWN, Settings
from serving.values import read_category, read_time

_EARLIEST_TIME = 10**11  # 1973; below it, a time is likely to be in seconds
_MOST_AHEAD = 86_400_000
_KEYS = ("user", "item", "time", "kind", "request", "position")


class Posted(NamedTuple):
    user: str
    item: str
    time: int
    kind: str
    request: str
    position: int | None
    fields: dict[str, str]  # what describes it in a history, besides its item and its kind


def read_events(body: bytes, settings: Settings) -> list[Posted]:
    """One bad event refuses them all."""
    entries = read_json(body)
    if not isinstance(entries, list):
        raise BadRequest("the body must be a list of events.")
    if len(entries) > MAX_EVENTS_AT_ONCE:
        raise BadRequest(f"{len(entries):,} events; send at most {MAX_EVENTS_AT_ONCE:,} at once.")
    return [_event(entry, f"[{place}]", settings) for place, entry in enumerate(entries)]


def _event(entry: Any, place: str, settings: Settings) -> Posted:
    if not isinstance(entry, dict):
        raise BadRequest(wrong_value(place, entry, "an event must be an object"))
    described = [name for name in settings.event_fields if name not in _KEYS]
    for key in entry.keys() - {*_KEYS, *described}:
        match = nearest(key, [*_KEYS, *described])
        advice = f"Did you mean {match}?" if match else f"The keys are {', '.join(_KEYS)}."
        raise BadRequest(f"{place} has the unknown key {key!r}. {advice}")

    def value(key: str, read: Callable[[Any], Any], is_needed: bool = False) -> Any:
        if is_needed and key not in entry:
            raise BadRequest(f"{place}.{key} is required.")
        try:
            return read(entry.get(key))
        except ValueError as error:
            raise BadRequest(wrong_value(f"{place}.{key}", entry[key], error)) from None

    kind = value("kind", _text) or settings.objectives[0]
    kinds = (SHOWN, *settings.objectives)
    if not settings.has_behaviors and kind not in kinds:
        raise BadRequest(wrong_value(f"{place}.kind", kind, f"the kinds are {', '.join(kinds)}"))
    needs_item = kind == SHOWN or "item" in settings.event_fields
    return Posted(
        user=value("user", _text, is_needed=True),
        item=value("item", _id if needs_item else _text, needs_item),
        time=value("time", _time, is_needed=True),
        kind=kind,
        request=value("request", _text),
        position=value("position", _position),
        fields={name: value(name, _text) for name in described},
    )


def _text(value: object) -> str:
    if len((text := read_category(value)).encode()) > MAX_TEXT_BYTES:
        raise ValueError(f"it may hold at most {MAX_TEXT_BYTES:,} bytes")
    return text


def _id(value: object) -> str:
    if not (text := _text(value)):
        raise ValueError("an event needs its item's id")
    return text


def _time(value: object) -> int:
    """A wrong one would stay in its user's history, and have every request refused."""
    if not is_plausible(moment := read_time(value)):
        raise ValueError("a time is in milliseconds, and at most a day ahead")
    return moment


def is_plausible(moment: int) -> bool:
    return _EARLIEST_TIME <= moment <= time.time() * 1000 + _MOST_AHEAD


def _position(value: object) -> int | None:
    if value is None or (type(value) is int and 0 <= value < 2**31):
        return value
    raise ValueError("a position is a whole number, from 0 or 1")
