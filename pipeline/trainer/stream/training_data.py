"""The splits as the Trainer holds them."""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np
import polars as pl
import tensorflow as tf

from pipeline.config import Config
from pipeline.config.objectives import MAIN_LABEL
from pipeline.evaluation.blocks import split_files
from pipeline.evaluation.metrics import weights_of
from pipeline.records import CATALOG, TRAIN, VALIDATION
from pipeline.slots import SLOTS
from pipeline.trainer.stream.item_records import ItemRecords
from pipeline.trainer.stream.minutes import by_minute, summed_by_minute
from pipeline.trainer.stream.newcomers import Newcomers
from pipeline.trainer.stream.windows import WINDOW_VALUES, Window, WindowReader
from pipeline.transform.encoder import Encoder

Prepare = Callable[[Window], Window]


class Split:
    """Impressions to learn from. It is read once to be counted, and stays if it fits one window."""

    def __init__(
        self, config: Config, reader: WindowReader, shards: list[str], prepare: Prepare
    ) -> None:
        self._reader, self._prepare = reader, prepare
        self.shards = shards
        """Those of a long training split are in order of their periods."""
        self.minutes = {label.key: summed_by_minute([]) for label in config.labels}
        self.slots = np.zeros(SLOTS, np.int64)
        """The impressions in each."""
        self.impressions = self.clicks = self.events_seen = self.until = 0
        self.weight = 0.0
        self._kept: Window | None = None

    def counted(self) -> Iterator[Window]:
        for number, window in enumerate(self._reader.read(self.shards)):
            rows = window.impressions
            self._kept = None if number else window
            for key, so_far in self.minutes.items():
                self.minutes[key] = summed_by_minute([so_far, by_minute(rows, key)])
            self.slots += np.bincount(rows["slot"], minlength=SLOTS)
            self.impressions += len(rows)
            self.clicks += int(rows[MAIN_LABEL].sum())
            self.events_seen += int(rows["events_seen"].sum())
            self.weight += weights_of(rows).sum()
            self.until = max(self.until, int(rows["time"].to_numpy().max()))
            yield window

    def windows(self, shards: list[str] | None = None) -> Iterator[Window]:
        """`shards` gives an order to read them in."""
        if self._kept:
            return iter([self._only_window])
        return map(self._prepare, self._reader.read(shards or self.shards))

    @cached_property
    def _only_window(self) -> Window:
        assert self._kept
        return self._prepare(self._kept)


class TrainingData:
    def __init__(
        self, config: Config, graph_dir: str, examples_dir: str, window: int = WINDOW_VALUES
    ) -> None:
        self.examples_dir = examples_dir
        with tf.device("CPU"):
            self.encoder = Encoder(config, graph_dir, split_files(examples_dir, CATALOG))
        reader = WindowReader(config, self.encoder, window)
        self.train, self.newest = (
            Split(config, reader, split_files(examples_dir, split), self._as_it_was_known)
            for split in (TRAIN, VALIDATION)
        )
        """`newest` is the validation split, for when it has done its job."""
        self._newcomers, self._records = Newcomers(config), ItemRecords(config)
        self.item_records: dict[str, np.ndarray] = {}
        """For each row of the catalogue, frozen at the end of each of the two splits."""
        self.validation: Window
        """A shard holds a random set of users, so a window of them stands for a larger split."""
        for name, split in ((TRAIN, self.train), (VALIDATION, self.newest)):
            for number, each in enumerate(split.counted()):
                self._newcomers.count(each)
                self._records.count(each.impressions)
                if (name, number) == (VALIDATION, 0):
                    records = self.item_records[TRAIN][each.impressions["item"]]
                    self.validation = each.with_item_records(records)
            self.item_records[name] = self._records.frozen(len(self.encoder.catalog["item"]))
        self.own_validation: dict[str, Window] = {}
        """By label, for those that lag."""
        for label in config.labels:
            if label.lags:
                first = next(reader.read(split_files(examples_dir, label.split(VALIDATION))))
                self.own_validation[label.key] = self._with_records(first)

    def _with_records(self, window: Window) -> Window:
        items, times = (window.impressions[name].to_numpy() for name in ("item", "time"))
        return window.with_item_records(self._records.at(items, times))

    def _as_it_was_known(self, window: Window) -> Window:
        """No row has an embedding or a record that came later. Weights average 1 over training."""
        rows = window.impressions
        if "weight" in rows:
            rows = rows.with_columns(pl.col("weight") * self.train.impressions / self.train.weight)
        return self._newcomers.hidden(self._with_records(window._replace(impressions=rows)))
