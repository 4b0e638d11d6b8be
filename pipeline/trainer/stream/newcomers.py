"""Hides an id from the training impressions that came before it passed the frequency filter.

Clicks bring more impressions. So if an id had its embedding from its first row on, having one
would tell of a click, and the unknown row would learn that nothing new is ever clicked.
"""

import numpy as np
import polars as pl
import tensorflow as tf

from pipeline.config import Config
from pipeline.trainer.stream.encoded_log import EncodedLog
from pipeline.trainer.stream.windows import Window
from pipeline.transform.encoder import take_rows
from pipeline.transform.values import UNKNOWN


class Newcomers:
    """An id is unknown until its count, which later rows cannot change, reaches the filter."""

    def __init__(self, config: Config) -> None:
        self._users = _Filter("user", "time", config.model.min_requests)
        # A negative is never an item's first row, so there being new would mark a click.
        self._items = _Filter(
            "item", "user", 1 if config.data.negatives else config.model.min_count
        )

    def count(self, window: Window) -> None:
        """Call it with every window, before any is hidden."""
        self._users.count(window.impressions)
        self._items.count(window.impressions)

    def hidden(self, window: Window) -> Window:
        with tf.device("CPU"):
            log = _with_new_users(window.log, self._users.too_early(window.impressions))
            new = np.flatnonzero(self._items.too_early(window.impressions))
            log = log.with_items_changed(new, {"item": tf.constant(np.full(len(new), UNKNOWN))})
        return window._replace(log=log)


class _Filter:
    """Finds when each owner has had `needed` distinct values of `counted`."""

    def __init__(self, owner: str, counted: str, needed: int) -> None:
        self._owner, self._counted, self._needed = owner, counted, needed
        columns = ("owner", "counted", "first", "place")
        self._earliest = pl.DataFrame(schema=dict.fromkeys(columns, pl.Int64))

    def count(self, rows: pl.DataFrame) -> None:
        if self._needed > 1:
            more = rows.select(owner=self._owner, counted=self._counted, first="time")
            both = pl.concat([self._earliest.drop("place"), more])
            firsts = both.group_by("owner", "counted").min().sort("owner", "first")
            place = pl.int_range(1, pl.len() + 1).over("owner")
            firsts = firsts.with_columns(place=place)
            self._earliest = firsts.filter(pl.col("place") <= self._needed)

    def too_early(self, rows: pl.DataFrame) -> np.ndarray:
        if self._needed == 1:
            return np.zeros(len(rows), bool)
        passed = self._earliest.filter(place=self._needed)
        rows = rows.select("time", owner=self._owner)
        joined = rows.join(passed, on="owner", how="left", maintain_order="left")
        return (joined["time"] < joined["first"]).fill_null(True).to_numpy()


def _with_new_users(log: EncodedLog, is_new: np.ndarray) -> EncodedLog:
    """A block is divided where its user becomes known."""
    if not is_new.any():
        return log
    halves, block = np.unique(2 * log.block.numpy() + ~is_new, return_inverse=True)
    users = take_rows(log.user_fields, halves // 2)
    users["user"] = tf.where(halves % 2 == 0, tf.constant(UNKNOWN, tf.int64), users["user"])
    return log._replace(
        user_fields=users,
        first_event=tf.gather(log.first_event, halves // 2),
        block=tf.constant(block, tf.int32),
    )
