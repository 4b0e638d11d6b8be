"""Which impressions go into each training batch."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from pipeline.config import Config
from pipeline.config.labels import MASKED
from pipeline.config.objectives import MAIN_LABEL
from pipeline.evaluation.metrics import weights_of
from pipeline.records import MINUTE
from pipeline.trainer.stream.minutes import Minutes
from pipeline.trainer.stream.training_data import Split
from pipeline.trainer.stream.windows import Window

GROUP_SIZE = 16  # the most impressions that travel with one history, so a batch mixes many users


class Batches(NamedTuple):
    """Some of a window's impressions, in batches of one size."""

    window: Window
    chosen: np.ndarray  # [batches, size] -> impressions
    counts: np.ndarray  # [batches]: how many count. The others only fill the batch

    @classmethod
    def of(cls, window: Window, order: np.ndarray, size: int, devices: int = 1) -> "Batches":
        """As even as can be, with one for each device in every step."""
        count = devices * math.ceil(len(order) / (size * devices))
        bounds = np.linspace(0, len(order), count + 1).round().astype(np.int64)
        chosen = order.take(bounds[:-1, None] + np.arange(size), mode="wrap")
        return cls(window, chosen.astype(np.int32), np.diff(bounds).astype(np.int32))


def _kept(config: Config, split: Split) -> float:
    return split.clicks + (split.impressions - split.clicks) * config.training.keep_negatives


def batch_size(config: Config, split: Split) -> int:
    """The set size, or the power of two that is nearest to the square root of the impressions."""
    impressions = _kept(config, split)
    suited = 2 ** round(math.log2(max(impressions, 1)) / 2)
    size = config.training.batch_size or min(max(suited, 128), 2048)
    return math.ceil(min(size, impressions))


class Schedule:
    """A split's impressions, or those of some `minutes`, drawn afresh for each epoch."""

    def __init__(
        self,
        config: Config,
        split: Split,
        size: int,
        devices: int,
        minutes: Minutes | None = None,
    ) -> None:
        self._settings, self._split = config.training, split
        self._size, self._devices = math.ceil(size / devices), devices
        self._random = np.random.default_rng(config.seed)
        self._minutes = minutes or {k: t["minute"].to_numpy() for k, t in split.minutes.items()}
        self._reweighs = not config.predicts_one_logit and config.training.keep_negatives < 1
        self._kept_share = _kept(config, split) / split.impressions
        every, taught = split.minutes[MAIN_LABEL], np.concatenate(list(self._minutes.values()))
        share = np.average(
            np.isin(every["minute"], taught), weights=every["impressions"].to_numpy()
        )
        self.rough_steps = math.ceil(_kept(config, split) * share / size)

    def epoch(self) -> Iterator[Batches]:
        shards = self._split.shards
        turns = self._turns(np.arange(len(shards)))
        for window in self._split.windows([shards[each] for each in np.argsort(turns)]):
            window = window._replace(impressions=self._as_taught(window.impressions))
            if len(wanted := self._wanted(window.impressions)):
                yield Batches.of(window, self._shuffled(window, wanted), self._size, self._devices)

    def _as_taught(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Masks each label outside its minutes, and lets a kept negative stand for the others."""
        minute = pl.col("time") // MINUTE
        rows = rows.with_columns(
            pl.when(minute.is_in(pl.Series(taught).implode()))
            .then(key)
            .otherwise(MASKED)
            .alias(key)
            for key, taught in self._minutes.items()
        )
        if not self._reweighs:
            return rows
        stands_for = np.where(self._best_label(rows) == 1, 1, 1 / self._settings.keep_negatives)
        return rows.with_columns(weight=weights_of(rows) * stands_for * self._kept_share)

    def _best_label(self, rows: pl.DataFrame) -> np.ndarray:
        return rows.select(*self._minutes).max_horizontal().to_numpy()

    def _wanted(self, rows: pl.DataFrame) -> np.ndarray:
        label = self._best_label(rows)
        is_new, is_click = label != MASKED, label == 1
        skips = np.flatnonzero(is_new & ~is_click)
        kept = math.ceil(len(skips) * self._settings.keep_negatives)
        wanted = is_new & is_click
        wanted[self._random.choice(skips, kept, replace=False, shuffle=False)] = True
        return np.flatnonzero(wanted)

    def _shuffled(self, window: Window, impressions: np.ndarray) -> np.ndarray:
        """Shuffles small groups of the impressions that share a history."""
        key, position = window.log.history_key.numpy()[impressions], np.arange(len(impressions))
        starts_history = np.r_[True, key[1:] != key[:-1]]
        place_in_history = position - np.maximum.accumulate(position * starts_history)
        starts_group = place_in_history % GROUP_SIZE == 0
        turns = self._turns(window.impressions["time"].to_numpy()[impressions[starts_group]])
        group = np.cumsum(starts_group) - 1
        return impressions[np.argsort(turns[group], kind="stable")]

    def _turns(self, times: np.ndarray) -> np.ndarray:
        """Random, but for a lean to the older first, so that an epoch ends near the present."""
        turns = self._random.random(len(times))
        if self._settings.newest_last:
            turns[np.argsort(times, kind="stable")] += np.linspace(0, 1, len(times))
        return turns
