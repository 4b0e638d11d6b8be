"""The training loop: checks on validation, stops early and keeps the best checkpoint."""

import logging
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from functools import partial

import tensorflow as tf

from pipeline.config import Config
from pipeline.manifest import Check
from pipeline.trainer import devices
from pipeline.trainer.calibration import Calibration
from pipeline.trainer.dense_weights import State
from pipeline.trainer.learner import Learner
from pipeline.trainer.stream.examples import Examples
from pipeline.trainer.stream.fixed_shapes import in_a_fixed_shape
from pipeline.trainer.stream.schedule import Schedule
from pipeline.trainer.stream.training_data import TrainingData
from pipeline.trainer.stream.windows import one_ahead
from pipeline.trainer.validator import Measured, Validator
from serving.memory import keeping_all_freed_memory

log = logging.getLogger(__name__)
_SMALLEST_GAIN = 3e-4  # that is worth another epoch
_AVERAGED_SHARE, _AVERAGED_STEPS = 1 / 3, 50  # of an epoch, and at least
_CATEGORY_DROPOUT = 0.1  # of the id dropout: enough to train their unknown rows
_PROGRESS_SECONDS = 20


@dataclass(frozen=True)
class Fitted:
    state: State
    calibration: Calibration
    checks: list[Check]
    best: Check


def new_learner(config: Config, data: TrainingData) -> Learner:
    return Learner(config, data, devices.choose_strategy(config.training))


class Steps:
    """The training steps on the impressions later than `after`."""

    def __init__(
        self, config: Config, data: TrainingData, learner: Learner, after: int = -1
    ) -> None:
        settings, self._learner = config.training, learner
        self._devices = learner.strategy.num_replicas_in_sync
        self.schedule = Schedule(config, data, after, self._devices)
        self._pace = devices.Pace.of(settings, self.schedule.batch_size, learner.strategy)
        steps = self.schedule.rough_steps
        averaged = max(steps * _AVERAGED_SHARE, min(steps, _AVERAGED_STEPS))
        self._averaging = 1 / averaged if settings.weight_averaging else 1.0
        dropout = {
            name: settings.id_dropout * (1 if table.holds_ids else _CATEGORY_DROPOUT)
            for name, table in learner.tables.items()
        }
        padding = partial(in_a_fixed_shape, table_rows=data.encoder.table_rows)
        finish = padding if self._pace.tricks.fixed_shapes else None
        self._examples = Examples(config, learner.ranker.reach, dropout, finish)

    def epoch(self) -> Iterator[tuple[int, tf.Tensor]]:
        """For each call to the device: its steps, and the sum of their losses, not waited for."""
        pace = self._pace
        for batches in one_ahead(self.schedule.epoch()):
            examples = iter(self._examples.of(batches))
            for left in range(len(batches.counts) // self._devices, 0, -pace.steps_per_call):
                steps = min(left, pace.steps_per_call)
                loss = self._learner.train(examples, tf.constant(steps), pace, self._averaging)
                yield steps, loss


def epochs(
    config: Config, data: TrainingData, learner: Learner, after: int = -1
) -> Iterator[Measured]:
    """Trains for one more epoch for each result drawn from it."""
    started, steps = time.perf_counter(), Steps(config, data, learner, after)
    validator = Validator(config, learner, data.validation)
    for epoch in range(1, config.training.epochs + 1):
        if epoch > 1:
            for table in learner.tables.values():
                table.fade(config.training.id_memory)
        loss = _mean_loss(steps.epoch(), epoch, steps.schedule.rough_steps)
        yield validator.check(epoch, time.perf_counter() - started, loss)


def _mean_loss(calls: Iterator[tuple[int, tf.Tensor]], epoch: int, expected_steps: int) -> float:
    """Shows progress. The time left goes by the latest pace, as the first steps also compile."""
    total, done = 0.0, 0
    said_at, said_done = time.perf_counter(), 0
    for steps, loss in calls:
        total, done = total + loss, done + steps
        seconds = time.perf_counter() - said_at
        if seconds >= _PROGRESS_SECONDS and done < expected_steps:
            left = timedelta(seconds=round(seconds / (done - said_done) * (expected_steps - done)))
            percent = 100 * done // expected_steps
            log.info("  epoch %d: %d%%, and about %s to go", epoch, percent, left)
            said_at, said_done = said_at + seconds, done
    return float(total) / done


@keeping_all_freed_memory()
def fit(config: Config, data: TrainingData, learner: Learner, after: int = -1) -> Fitted:
    """Trains on the impressions later than `after`, and keeps the best epoch."""
    checks: list[Check] = []
    best, best_sums, idle = None, None, 0
    for check, calibration, sums in epochs(config, data, learner, after):
        log.info("  %s", check)
        checks.append(check)
        lead = sums.lead_over(best_sums) if best_sums else math.inf
        if lead > 0:
            best, best_sums = Fitted(learner.state(), calibration, checks, check), sums
        idle = 0 if lead > _SMALLEST_GAIN else idle + 1
        if idle >= config.training.patience:
            break
    assert best is not None
    return best
