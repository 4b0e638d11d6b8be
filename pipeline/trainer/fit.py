"""The training loop: checks on validation, keeps the best epoch, and then learns validation."""

import logging
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import timedelta

import numpy as np
import tensorflow as tf

from pipeline.config import Config
from pipeline.manifest import Check, Importance
from pipeline.records import TRAIN, VALIDATION
from pipeline.slots import SlotEffects
from pipeline.trainer import devices
from pipeline.trainer.calibration import Calibration, Calibrations
from pipeline.trainer.dense_weights import State
from pipeline.trainer.importance import importances
from pipeline.trainer.learner import Learner
from pipeline.trainer.steps import Steps
from pipeline.trainer.stream.minutes import Minutes
from pipeline.trainer.stream.training_data import TrainingData
from pipeline.trainer.validator import Measured, Validator
from serving.memory import keeping_all_freed_memory

log = logging.getLogger(__name__)
_SMALLEST_GAIN = 0.0015  # that is worth another epoch, as a share of the log loss
_PROGRESS_SECONDS = 20


@dataclass(frozen=True)
class Fitted:
    state: State  # to export
    checkpoint: State  # the best epoch's. It has not learned validation, so a warm start takes it
    calibrations: Calibrations
    item_records: np.ndarray  # for each row of the catalogue
    trained_until: int
    checks: list[Check]
    best: Check
    importances: list[Importance] = field(default_factory=list)
    slots: SlotEffects | None = None


def new_learner(config: Config, data: TrainingData) -> Learner:
    return Learner(config, data, devices.choose_strategy(config.training))


class Training:
    """`minutes` are those of the training split that are new to the learner; by default, all."""

    def __init__(
        self,
        config: Config,
        data: TrainingData,
        learner: Learner,
        minutes: Minutes | None = None,
    ) -> None:
        self._started = time.perf_counter()
        self._config, self._data, self._learner = config, data, learner
        self.steps = Steps(config, data, learner)
        self._schedule = self.steps.schedule(data.train, minutes)
        self.validator = Validator(config, learner, data)

    def epochs(self) -> Iterator[Measured]:
        """Trains for one more epoch for each result drawn from it."""
        settings, tables = self._config.training, self._learner.tables.values()
        if not (steps := self._schedule.rough_steps):
            yield self.validator.check(0, time.perf_counter() - self._started, None)
            return
        for epoch in range(1, settings.epochs + 1):
            for table in tables if epoch > 1 else ():
                table.fade(settings.id_memory)
            loss = _mean_loss(self.steps.through(self._schedule), f"epoch {epoch}", steps)
            for table in tables:
                table.stand_in_for_untrained()
            yield self.validator.check(epoch, time.perf_counter() - self._started, loss)

    def best_epoch(self) -> Fitted:
        """The learner is left at that epoch."""
        checks: list[Check] = []
        best, idle = None, 0
        for measured in self.epochs():
            log.info("  %s", measured.check)
            checks.append(measured.check)
            lead = measured.lead_over(best) if best else math.inf
            if lead > 0:
                best, state = measured, self._learner.state()
            idle = 0 if lead > _SMALLEST_GAIN * measured.logloss else idle + 1
            if idle >= self._config.training.patience:
                break
        assert best
        self._learner.restore(state)
        records, until = self._data.item_records[TRAIN], self._data.train.until
        return Fitted(state, state, best.calibrations, records, until, checks, best.check)

    def with_validation_learned(self, fitted: Fitted) -> Fitted:
        """One pass. Its loss is that of the calibrated score, so the scale stays right.

        The last steps can still move the level, so the shift is fitted again.
        """
        data, sampling = self._data, Calibration.for_sampling(self._config)
        as_sampled = {
            key: Calibration(scale, shift - sampling.shift)
            for key, (scale, shift) in fitted.calibrations.items()
        }
        schedule = self.steps.schedule(data.newest)
        _mean_loss(self.steps.through(schedule, as_sampled), "validation", schedule.rough_steps)
        return replace(
            fitted,
            state=self._learner.state(),
            calibrations=self.validator.recalibrated(fitted.calibrations),
            item_records=data.item_records[VALIDATION],
            trained_until=data.newest.until,
        )


@keeping_all_freed_memory()
def fit(
    config: Config,
    data: TrainingData,
    learner: Learner,
    minutes: Minutes | None = None,
    with_importances: bool = False,
) -> Fitted:
    training = Training(config, data, learner, minutes)
    fitted = training.best_epoch()
    if with_importances:
        found = importances(config, training.validator, fitted.calibrations)
        fitted = replace(fitted, importances=found)
    if config.training.learn_validation:
        fitted = training.with_validation_learned(fitted)
    return replace(fitted, slots=training.validator.slot_effects())


def _mean_loss(calls: Iterator[tuple[int, tf.Tensor]], name: str, expected_steps: int) -> float:
    """Shows progress. The time left goes by the latest pace, as the first steps also compile."""
    total, done = 0.0, 0
    said_at, said_done = time.perf_counter(), 0
    for steps, loss in calls:
        total, done = total + loss, done + steps
        seconds = time.perf_counter() - said_at
        if seconds >= _PROGRESS_SECONDS and done < expected_steps:
            left = timedelta(seconds=round(seconds / (done - said_done) * (expected_steps - done)))
            percent = 100 * done // expected_steps
            log.info("  %s: %d%%, and about %s to go", name, percent, left)
            said_at, said_done = said_at + seconds, done
    return float(total) / done
