"""How the report writes numbers and times. An undefined figure is a dash, never a zero."""

import math
from datetime import datetime
from zoneinfo import ZoneInfo

UNDEFINED = "\N{EN DASH}"
_UNITS = (("d", 86_400), ("h", 3600), ("min", 60))


def figure(value: float | None, digits: int = 4, sign: str = "") -> str:
    if value is None or not math.isfinite(value):
        return UNDEFINED
    return f"{value:{sign}.{digits}f}".replace("-", "\N{MINUS SIGN}")


def change(value: float | None, digits: int = 4) -> str:
    return figure(value, digits, "+")


def count(value: int) -> str:
    return f"{value:,}"


def share(part: float, whole: float = 1) -> str:
    if not whole:
        return UNDEFINED
    return "<0.1%" if 0 < part / whole < 0.001 else f"{part / whole:.1%}"


def duration(seconds: float) -> str:
    unit, size = next((each for each in _UNITS if seconds >= each[1]), ("s", 1))
    amount = seconds / size
    return f"{amount:.{int(amount < 100)}f}".removesuffix(".0") + f"\N{NO-BREAK SPACE}{unit}"


def moment(milliseconds: int | None, zone: str, pattern: str = "%Y-%m-%d %H:%M") -> str:
    if milliseconds is None:
        return UNDEFINED
    return datetime.fromtimestamp(milliseconds / 1000, ZoneInfo(zone)).strftime(pattern)
