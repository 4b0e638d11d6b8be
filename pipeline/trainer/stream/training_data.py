"""The splits as the Trainer holds them: one window of validation, and training's shards."""

from collections.abc import Iterator

import numpy as np
import tensorflow as tf

from pipeline.config import Config
from pipeline.evaluation.blocks import split_files
from pipeline.fields import MAIN_LABEL
from pipeline.records import CATALOG, TRAIN, VALIDATION
from pipeline.trainer.stream.newcomers import Newcomers
from pipeline.trainer.stream.windows import WINDOW_VALUES, Window, WindowReader
from pipeline.transform.encoder import Encoder

_TIME_STRIDE = 64


class TrainingData:
    """Reads the training split once, to count it. A split that fits one window then stays."""

    def __init__(
        self, config: Config, graph_dir: str, examples_dir: str, window: int = WINDOW_VALUES
    ) -> None:
        with tf.device("CPU"):
            self.encoder = Encoder(config, graph_dir, split_files(examples_dir, CATALOG))
        self._reader = WindowReader(config, self.encoder, window)
        self.validation = next(self._reader.read(split_files(examples_dir, VALIDATION)))
        """A shard holds a random set of users, so a window of them stands for a larger split."""
        self.shards = split_files(examples_dir, TRAIN)
        """Those of a long log are in order of their periods."""
        self._newcomers = Newcomers(config)
        self.impressions = self.clicks = 0
        times = []
        for each in self._reader.read(self.shards):
            self._newcomers.count(each)
            self.impressions += len(each.impressions)
            self.clicks += int(each.impressions[MAIN_LABEL].sum())
            time = each.impressions["time"].to_numpy()
            times.append(np.r_[time[::_TIME_STRIDE], time.min(), time.max()])
        self.times = np.concatenate(times)
        """A sample, with the first and the last."""
        self._only_window = self._newcomers.hidden(each) if len(times) == 1 else None

    @property
    def trained_until(self) -> int:
        return int(self.times.max())

    def windows(self, shards: list[str] | None = None) -> Iterator[Window]:
        """The whole training split. `shards` gives an order to read it in."""
        if self._only_window:
            return iter([self._only_window])
        return map(self._newcomers.hidden, self._reader.read(shards or self.shards))
