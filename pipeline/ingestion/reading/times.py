"""Times, as Unix milliseconds."""

import re
from dataclasses import dataclass

import polars as pl

from pipeline.config.data import DATE_ORDERS, TIME_UNITS
from pipeline.errors import DataError
from pipeline.records import MAX_TIME

_PER_SECOND = dict(zip(TIME_UNITS, (1, 10**3, 10**6, 10**9), strict=True))
_SECONDS = (10**8, 10**10)  # 1973 to 2286: in this range, a number's size gives its unit
_DATES = ("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d %B %Y", "%d-%B-%Y", "%B %d %Y", "%a %d %B %Y")
_CLOCKS = (" %H:%M:%S%.f", " %H:%M", " %I:%M:%S%.f %p", " %I:%M %p")
_COMPACT = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_YEAR_LAST = r"^\d\d?([./-])\d\d?[./-](\d{4}|\d\d)\b"


@dataclass(frozen=True)
class TimeFormat:
    format: str = "auto"
    zone: str = "UTC"

    @property
    def dates(self) -> tuple[str, ...]:
        """The spellings that it accepts, if it is neither a unit nor a pattern."""
        order = {"day-first": ("%d", "%m"), "month-first": ("%m", "%d")}.get(self.format)
        return (*(mark.join((*order, "%Y")) for mark in "/.-"), *_DATES) if order else _DATES


def parse_times(values: pl.Series, how: TimeFormat) -> pl.Series:
    """Null where a value is not a time."""
    if values.dtype != pl.String:
        times = _milliseconds(values, how.zone)
    elif "%" in how.format:
        times = _from_pattern(values, how.format, how.zone)
    else:
        unit = how.format if how.format in TIME_UNITS else "auto"
        times = _from_numbers(values, unit)
        if unit == "auto" and times.null_count() > values.null_count():
            left = (times.is_null() & values.is_not_null()).arg_true()
            times = times.scatter(left, _from_text(values[left], how))
    return times.set((~times.is_between(0, MAX_TIME - 1)).fill_null(False), None)


def settle_format(sample: pl.Series, how: TimeFormat, path: str, setting: str) -> TimeFormat:
    """Settles the order of day and month from a log's first values, and refuses to guess."""
    sample = sample.drop_nulls()
    if sample.is_empty():
        return how
    if "%" in how.format:
        try:
            parse_times(sample, how)
        except pl.exceptions.PolarsError as error:
            raise DataError(f"{setting}: {how.format!r} is no complete pattern: {error}") from None
    if how.format != "auto":
        return how
    if sample.str.contains(r"^(19|20)\d+$").all():
        pattern = _COMPACT.get(len(sample[0]))
        if pattern and not _from_pattern(sample, pattern, "UTC").has_nulls():
            raise DataError(
                f"{path}: the time {sample[0]!r} could be a date or a Unix time. "
                f"Set {setting} to '{pattern}', or to a unit such as seconds."
            )
    small = sample.filter(sample.cast(pl.Float64, strict=False).is_between(1, _SECONDS[0] - 1))
    if len(small) > len(sample) / 2:
        raise DataError(
            f"{path}: {small[0]!r} is too small to be a Unix time. If it counts from some start, "
            f"set {setting} to its unit: {', '.join(TIME_UNITS)}."
        )
    dated = sample.filter(sample.str.contains(_YEAR_LAST))
    if len(dated) <= len(sample) / 100:
        return how
    mark, year = re.findall(_YEAR_LAST, dated[0])[0]
    year = "%Y" if len(year) == 4 else "%y"
    orders = [mark.join(parts) for parts in (("%d", "%m", year), ("%m", "%d", year))]
    misses = [_from_text(dated, TimeFormat(order)).null_count() for order in DATE_ORDERS]
    if year == "%Y" and min(misses) == 0 < max(misses):
        return TimeFormat(DATE_ORDERS[misses.index(0)], how.zone)
    clock = next(
        (c for c in _CLOCKS if _from_pattern(dated[:1], orders[0] + c, "UTC")[0] is not None), ""
    ).replace("%.f", "%.f" if re.search(r":\d\d\.", dated[0]) else "")
    raise DataError(
        f"{path}: the date {dated[0]!r} could be day-first or month-first. "
        f"Set {setting} to '{orders[0]}{clock}' or '{orders[1]}{clock}'."
    )


def _from_numbers(texts: pl.Series, unit: str) -> pl.Series:
    """Works on digits, since a float cannot hold nanoseconds. 1.7E+12 has lost them already."""
    whole = texts.cast(pl.Int64, strict=False)
    fraction = pl.lit(0)
    if whole.null_count() > texts.null_count():
        parts = texts.str.extract_groups(r"^(\d+)[.,](\d+)$").struct
        whole = whole.fill_null(parts[0].cast(pl.Int64, strict=False))
        thousandths = parts[1].str.pad_end(3, "0").str.head(3).cast(pl.Int64, strict=False)
        fraction = pl.lit(thousandths.fill_null(0))
    number = pl.lit(whole)
    readings = []
    for name, scale in _PER_SECOND.items():
        if unit in (name, "auto"):
            time = number * 1000 + fraction if scale == 1 else number // (scale // 1000)
            fits = (number // scale).is_between(_SECONDS[0] * (unit == "auto"), _SECONDS[1] - 1)
            readings.append(pl.when(fits).then(time))
    return pl.select(pl.coalesce(readings)).to_series()


def _from_text(texts: pl.Series, how: TimeFormat) -> pl.Series:
    texts = (
        texts.str.replace(r"(\d)T(\d)", "$1 $2")
        .str.replace(r" ?(Z|UTC|GMT)$", "+00:00")
        .str.replace(r"(:\d\d),(\d)", "$1.$2")
        .str.replace_all(", ", " ", literal=True)
    )
    clocks = ["", *_CLOCKS, *(f"{clock} %#z" for clock in _CLOCKS[:2])]
    patterns = [date + clock for date in how.dates for clock in clocks]
    times = pl.repeat(None, len(texts), dtype=pl.Int64, eager=True)
    left = texts.str.contains(r"\d{4}").arg_true()
    # Patterns that fit the first value go first, and usually leave nothing for the others.
    fitting = (p for p in patterns if _from_pattern(texts[left[:1]], p, how.zone).count())
    for pattern in [next(fitting, patterns[0]), *patterns]:
        if left.is_empty():
            break
        parsed = _from_pattern(texts[left], pattern, how.zone)
        times = times.scatter(left, parsed)
        left = left.filter(parsed.is_null())
    return times


def _from_pattern(texts: pl.Series, pattern: str, zone: str) -> pl.Series:
    pattern = pattern.replace(".%f", "%.f")  # Python's spelling of a fraction
    if "%H" in pattern and "%M" not in pattern:
        texts, pattern = texts + " 00", pattern + " %M"
    return _milliseconds(texts.str.to_datetime(pattern, time_unit="ms", strict=False), zone)


def _milliseconds(moments: pl.Series, zone: str) -> pl.Series:
    if getattr(moments.dtype, "time_zone", None) is None:
        moments = moments.cast(pl.Datetime("ms"))
        moments = moments.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
    return moments.dt.epoch("ms")
