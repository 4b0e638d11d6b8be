"""The values that a request may hold. Each reader raises ValueError with the rule it breaks."""

import math
from datetime import UTC, datetime, timedelta
from numbers import Integral, Real

import numpy as np

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MAX_FLOAT32 = 3.4028234e38
_TIME_RULE = "a time is Unix milliseconds, or ISO 8601 with a zone such as 2026-01-01T09:30:00Z"


def read_category(value: object) -> str:
    """An id or a category, as text, trimmed as the log's were. Missing is the empty string."""
    if isinstance(value, str):
        if not value.isascii() and any("\ud800" <= letter <= "\udfff" for letter in value):
            raise ValueError("it holds half of a surrogate pair, which is not text")
        return value.strip()
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, Integral) and not isinstance(value, bool):
        return str(value)
    if isinstance(value, list | tuple):
        raise ValueError("several values are one string, joined by the feature's separator")
    raise ValueError("ids and categories are text or integers; quote it as the log spells it")


def read_item(value: object) -> str:
    """A candidate's id. It stays untrimmed, so that the ranking names it as the caller did."""
    if item := read_category(value):
        return str(value) if isinstance(value, str) else item
    raise ValueError("a candidate needs an id")


def read_number(value: object) -> float:
    """A numeric feature. Missing is NaN."""
    if value is None or value == "":
        return math.nan
    try:
        number = float(value) if isinstance(value, Real | str) else math.inf
    except (ValueError, OverflowError):
        number = math.inf
    if abs(number) > _MAX_FLOAT32:
        raise ValueError("this feature is a number such as 12.5 that fits a float32, or null")
    return number


def read_vector(value: object, size: int) -> np.ndarray:
    """A vector feature. Missing is NaN."""
    if value is None:
        return np.full(size, math.nan, np.float32)
    rule = f"this feature is a list of {size} numbers, or null"
    try:
        vector = np.asarray(value, np.float32)
    except (ValueError, TypeError, OverflowError):
        raise ValueError(rule) from None
    if vector.shape != (size,):
        raise ValueError(rule)
    return vector


def read_time(value: object) -> int:
    """Unix milliseconds."""
    if type(value) is int and abs(value) < 2**63:  # The usual case, once for every event.
        return value
    if isinstance(value, str):
        try:
            value = int(value) if value.isdecimal() else datetime.fromisoformat(value)
        except ValueError:
            raise ValueError(_TIME_RULE) from None
    if isinstance(value, datetime):
        if value.utcoffset() is None:
            raise ValueError("it has no time zone; add Z or an offset such as +08:00")
        return (value - _EPOCH) // timedelta(milliseconds=1)
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, Integral) and not isinstance(value, bool) and abs(int(value)) < 2**63:
        return int(value)
    raise ValueError(_TIME_RULE)
