"""The base class of config sections, and the value types that they share."""

import re
from datetime import date, datetime, timedelta
from typing import Annotated, Any
from zoneinfo import ZoneInfo

from pydantic import BaseModel, BeforeValidator, ConfigDict, PlainSerializer

MILLISECOND = timedelta(milliseconds=1)
_UNIT_MS = {"ms": 1, "s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000, "w": 604_800_000}
_DURATION = re.compile(r"(\d+(?:\.\d+)?)\s*(ms|s|m|h|d|w)", re.IGNORECASE)


class Section(BaseModel):
    """A part of the config: immutable, and strict about unknown keys."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        coerce_numbers_to_str=True,
        allow_inf_nan=False,
        use_attribute_docstrings=True,
    )


def parse_duration(value: Any) -> timedelta:
    if isinstance(value, timedelta):
        return value
    if value in (0, "0"):
        return timedelta(0)
    match = _DURATION.fullmatch(str(value).strip())
    if not match:
        raise ValueError("expected a duration with its unit, such as 500ms, 5s, 30m, 12h or 7d")
    return float(match[1]) * _UNIT_MS[match[2].lower()] * MILLISECOND


def parse_moment(value: Any) -> datetime:
    try:
        return datetime.fromisoformat(value.isoformat() if isinstance(value, date) else value)
    except (TypeError, ValueError):
        raise ValueError("expected a date or time such as 2026-03-01 or 2026-03-01T12:00") from None


def to_milliseconds(moment: datetime, zone: str) -> int:
    return round(moment.replace(tzinfo=moment.tzinfo or ZoneInfo(zone)).timestamp() * 1000)


def parse_period(value: Any) -> float | timedelta | datetime:
    """The extent of a split: a share of the impressions, a duration, or the moment it starts."""
    for parse in (parse_duration, parse_moment, float):
        try:
            period = parse(value)
        except (TypeError, ValueError):
            continue
        if period and (not isinstance(period, float) or 0 < period < 1):
            return period
    raise ValueError("expected a share such as 0.1, a duration such as 1d, or a start date")


def spell_duration(milliseconds: int) -> str:
    unit = next(u for u in ("d", "h", "m", "s", "ms") if milliseconds % _UNIT_MS[u] == 0)
    return f"{milliseconds // _UNIT_MS[unit]}{unit}" if milliseconds else "0"


def _to_json(value: float | timedelta | datetime) -> float | str:
    if isinstance(value, timedelta):
        return spell_duration(value // MILLISECOND)
    return value.isoformat() if isinstance(value, datetime) else value


_AS_WRITTEN = PlainSerializer(_to_json, when_used="json")
Duration = Annotated[timedelta, BeforeValidator(parse_duration), _AS_WRITTEN]
Moment = Annotated[datetime, BeforeValidator(parse_moment), _AS_WRITTEN]
Period = Annotated[float | timedelta | datetime, BeforeValidator(parse_period), _AS_WRITTEN]
