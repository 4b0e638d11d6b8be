"""Takes a learner through a schedule of batches."""

from collections.abc import Iterator
from functools import partial

import tensorflow as tf

from pipeline.config import Config
from pipeline.trainer.calibration import Calibration, Calibrations
from pipeline.trainer.devices import Pace
from pipeline.trainer.learner import Learner, Manner
from pipeline.trainer.stream.examples import Examples
from pipeline.trainer.stream.fixed_shapes import in_a_fixed_shape
from pipeline.trainer.stream.minutes import Minutes
from pipeline.trainer.stream.schedule import Schedule, batch_size
from pipeline.trainer.stream.training_data import Split, TrainingData
from pipeline.trainer.stream.windows import one_ahead

_AVERAGED_SHARE, _AVERAGED_STEPS = 1 / 3, 50  # of a pass, and at least
_CATEGORY_DROPOUT = 0.1  # of the id dropout: enough to train their unknown rows


class Steps:
    """Every pass has the batch size that suits the whole training split."""

    def __init__(self, config: Config, data: TrainingData, learner: Learner) -> None:
        self._config, self._learner, settings = config, learner, config.training
        self._devices = learner.strategy.num_replicas_in_sync
        self._batch_size = batch_size(config, data.train)
        self._pace = Pace.of(settings, self._batch_size, learner.strategy)
        dropout = {
            name: settings.id_dropout * (1 if table.holds_ids else _CATEGORY_DROPOUT)
            for name, table in learner.tables.items()
        }
        padding = partial(in_a_fixed_shape, table_rows=data.encoder.table_rows)
        finish = padding if self._pace.tricks.fixed_shapes else None
        self._examples = Examples(config, learner.ranker.reach, dropout, finish)

    def schedule(self, split: Split, minutes: Minutes | None = None) -> Schedule:
        return Schedule(self._config, split, self._batch_size, self._devices, minutes)

    def through(
        self, schedule: Schedule, calibrations: Calibrations | None = None
    ) -> Iterator[tuple[int, tf.Tensor]]:
        """For each call to the device: its steps, and the sum of their losses, not waited for."""
        pace, length = self._pace, schedule.rough_steps
        averaged = max(length * _AVERAGED_SHARE, min(length, _AVERAGED_STEPS))
        averaging = 1 / averaged if self._config.training.weight_averaging else 1.0
        plain = {label.key: Calibration() for label in self._config.labels}
        manner = Manner.of(averaging, calibrations or plain)
        for batches in one_ahead(schedule.epoch()):
            examples = iter(self._examples.of(batches))
            for left in range(len(batches.counts) // self._devices, 0, -pace.steps_per_call):
                steps = min(left, pace.steps_per_call)
                yield steps, self._learner.train(examples, tf.constant(steps), pace, manner)
