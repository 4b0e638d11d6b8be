"""Finds where the splits start, exactly, from histograms of the impressions' times.

A first histogram has buckets of about an hour. It shows which buckets can hold a boundary, and a
second one counts each time inside those.
"""

import math
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from zoneinfo import ZoneInfo

import polars as pl

from pipeline.config.data import Data
from pipeline.config.values import MILLISECOND, to_milliseconds
from pipeline.records import DAY, HOUR, TEST, TRAIN, VALIDATION

BUCKET = 2**22
DEFAULT_SHARE, DEFAULT_CAP = 0.1, 500_000
_END_OF_DAY = 3 * HOUR  # a log that ends this close to midnight covers its last day


@dataclass(frozen=True)
class Boundaries:
    """The first moment of each split."""

    train: int
    validation: int
    test: int

    def holds(self, split: str) -> pl.Expr:
        ends = {TRAIN: self.validation, VALIDATION: self.test, TEST: 2**62}
        return pl.col("time").is_between(getattr(self, split), ends[split], closed="left")

    @property
    def before_test(self) -> pl.Expr:
        """True for what the model learns from."""
        return pl.col("time").is_between(self.train, self.test, closed="left")


def excluded_periods(data: Data) -> list[tuple[int, int]]:
    zone = data.time_zone
    return [(to_milliseconds(e.start, zone), to_milliseconds(e.end, zone)) for e in data.exclude]


def covers_its_day(last: int, zone: str) -> bool:
    return _midnight(last, zone, days_later=1) - last <= _END_OF_DAY


def buckets(times: pl.Series) -> pl.Series:
    return times // BUCKET * BUCKET


def uncertain_ranges(coarse: pl.DataFrame, last: int, data: Data) -> list[tuple[int, int]]:
    """Ranges of whole buckets that hold every boundary."""
    early = late = last + 1
    ranges = []
    for split in (TEST, VALIDATION, TRAIN):
        # Counting back from the start of a bucket gives too early a time; from its end, too late.
        by_count = not isinstance(getattr(data.split, split), timedelta | datetime)
        early = _start(split, early // BUCKET * BUCKET if by_count else early, coarse, last, data)
        late = _start(split, late, coarse, last, data) + by_count * (BUCKET - 1)
        if split != TRAIN or data.split.train is not None:
            ranges.append((early // BUCKET * BUCKET, (late // BUCKET + 1) * BUCKET))
    return ranges


def refined(times: pl.Series, ranges: list[tuple[int, int]]) -> pl.Series:
    """Exact times inside the ranges, and buckets elsewhere."""
    inside = pl.any_horizontal(pl.lit(times).is_between(a, b, closed="left") for a, b in ranges)
    return times.zip_with(pl.select(inside).to_series(), buckets(times))


def find_boundaries(fine: pl.DataFrame, last: int, data: Data) -> Boundaries:
    test = _start(TEST, last + 1, fine, last, data)
    validation = _start(VALIDATION, test, fine, last, data)
    return Boundaries(_start(TRAIN, validation, fine, last, data), validation, test)


def _start(split: str, end: int, histogram: pl.DataFrame, last: int, data: Data) -> int:
    period = getattr(data.split, split)
    if period is None and split == TRAIN:
        return 0
    if isinstance(period, datetime):
        return min(end, to_milliseconds(period, data.time_zone))
    if isinstance(period, timedelta):
        length = period // MILLISECOND
        if length % DAY == 0 and end == last + 1 and covers_its_day(last, data.time_zone):
            end = _midnight(last, data.time_zone, days_later=1)
        return count_back(end, length, data)
    wanted = math.ceil(round((period or DEFAULT_SHARE) * int(histogram["count"].sum()), 6))
    wanted = wanted if period else min(wanted, DEFAULT_CAP)
    earlier = histogram.filter(pl.col("key") < end).reverse()
    enough = earlier.filter(pl.col("count").cum_sum() >= wanted)
    return enough["key"][0] if len(enough) else min(0, end)


def count_back(end: int, length: int, data: Data) -> int:
    """The start of `length` milliseconds that are not excluded."""
    start, left = end, length
    for first, after in sorted(excluded_periods(data), key=lambda period: -period[1]):
        if first < start and start - after < left:
            left -= max(0, start - after)
            start = first
    start -= left
    if length % DAY == 0 and start > 0 and end == _midnight(end, data.time_zone):
        # A day on which the clocks change is an hour shorter or longer.
        midnight = _midnight(start + HOUR, data.time_zone)
        return midnight if abs(midnight - start) <= HOUR else start
    return start


def _midnight(moment: int, zone: str, days_later: int = 0) -> int:
    day = datetime.fromtimestamp(moment // 1000, ZoneInfo(zone)).date() + timedelta(days_later)
    return to_milliseconds(datetime.combine(day, time()), zone)
