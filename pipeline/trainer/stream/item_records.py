"""Each item's track record, as it stood at the start of any hour of the log.

A record is these numbers. All are 0 for an item that had not been shown.

    rate    the logit of its smoothed click rate, less that of all items
    shown   its impressions
    debut   the hour, since 1970, by whose start it was first shown
    rates   `rate` for each further objective, of the impressions that it is not masked in
"""

from datetime import timedelta

import numpy as np
import polars as pl

from pipeline.config import Config
from pipeline.config.labels import MASKED
from pipeline.config.values import MILLISECOND
from pipeline.evaluation.baselines import SMOOTHING
from pipeline.records import DAY, HOUR, MAX_TIME

_HOURS = 2 * MAX_TIME // HOUR  # more than any label is known at
_MOST_ROWS = 2_000_000  # of items and hours. Past it, days take the place of hours


class ItemRecords:
    def __init__(self, config: Config) -> None:
        main = config.labels[0]
        self._tallies = [_Tally(each.key, max(each.wait, main.wait)) for each in config.labels]

    def count(self, impressions: pl.DataFrame) -> None:
        for tally in self._tallies:
            tally.count(impressions)

    def at(self, items: np.ndarray, times: np.ndarray) -> np.ndarray:
        return self._records(items, times // HOUR)

    def frozen(self, items: int) -> np.ndarray:
        """For each row of the catalogue, with all that has been counted."""
        return self._records(np.arange(items), np.full(items, _HOURS - 1))

    def _records(self, items: np.ndarray, hours: np.ndarray) -> np.ndarray:
        main, *further = (tally.records(items, hours) for tally in self._tallies)
        return np.column_stack([main, *(each[:, 0] for each in further)])


class _Tally:
    """Of one label."""

    def __init__(self, label: str, wait: timedelta) -> None:
        self._label, self._wait = label, wait // MILLISECOND
        self._step = 1
        columns = ("item", "hour", "shown", "clicks")
        self._table = pl.DataFrame(schema=dict.fromkeys(columns, pl.Int64))

    def count(self, impressions: pl.DataFrame) -> None:
        """An impression counts once its window has closed, and its click once that is logged."""
        impressions = impressions.filter(pl.col(self._label) != MASKED)
        clicked = impressions.filter(pl.col(self._label) == 1)
        logged = pl.col("clicked_after").clip(self._wait)
        shown = impressions.select("item", hour=_next_hour(self._wait), shown=1, clicks=0)
        clicks = clicked.select("item", hour=_next_hour(logged), shown=0, clicks=1)
        if len(self._table) > _MOST_ROWS:
            self._step = DAY // HOUR
        both = pl.concat([self._table, shown, clicks], how="vertical_relaxed")
        rounded_up = (pl.col("hour") + self._step - 1) // self._step * self._step
        self._table = both.group_by("item", rounded_up).sum().sort("item", "hour")

    def records(self, items: np.ndarray, hours: np.ndarray) -> np.ndarray:
        of_all = self._table.group_by("hour").sum().with_columns(item=0).sort("hour")
        all_shown, all_clicks, _ = _totals(of_all, np.zeros_like(items), hours)
        shown, clicks, debut = _totals(self._table, items, hours)
        mean = (all_clicks + 1) / (all_shown + 2)
        more_clicks = np.log1p(clicks / (SMOOTHING * mean))
        more_skips = np.log1p((shown - clicks) / (SMOOTHING * (1 - mean)))
        return np.stack([more_clicks - more_skips, shown, debut], axis=1, dtype=np.float32)


def _next_hour(delay: int | pl.Expr) -> pl.Expr:
    return (pl.col("time") + delay) // HOUR + 1


def _totals(table: pl.DataFrame, items: np.ndarray, hours: np.ndarray) -> tuple[np.ndarray, ...]:
    """Impressions and clicks up to each hour, and the first. `table` is by item and hour."""
    item, hour = table["item"].to_numpy().astype(np.int64), table["hour"].to_numpy()
    sums = np.pad(table.select("shown", "clicks").to_numpy().cumsum(0), ((1, 0), (0, 0)))
    first = np.searchsorted(item, np.arange(items.max() + 1))[items]
    end = np.searchsorted(item * _HOURS + hour, items * _HOURS + hours, "right")
    shown, clicks = (sums[end] - sums[first]).T
    return shown, clicks, np.where(end > first, np.r_[hour, 0][first], 0)
