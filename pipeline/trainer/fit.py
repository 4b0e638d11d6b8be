"""The training loop: checks on validation, stops early and keeps the best checkpoint."""

import logging
import math
import statistics
import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from itertools import islice

import numpy as np
import tensorflow as tf

from pipeline.config import Config
from pipeline.manifest import Check
from pipeline.trainer.batches import examples, shuffled_by_history
from pipeline.trainer.calibration import Calibration
from pipeline.trainer.devices import choose_strategy, on_cpu
from pipeline.trainer.learner import Learner, State
from pipeline.trainer.regularizer import example_counts
from pipeline.trainer.training_data import Split, TrainingData
from pipeline.trainer.validator import Measured, Validator
from serving.memory import keeping_all_freed_memory

log = logging.getLogger(__name__)
_SMALLEST_GAIN = 3e-4  # that is worth another epoch
_AVERAGED_SHARE, _AVERAGED_STEPS = 1 / 3, 50  # of an epoch, and at least
_CATEGORY_DROPOUT = 0.1  # of the id dropout: enough to train their unknown rows
_BATCH_WORTH_COMPILING = 1000
_PROGRESS_SECONDS = 20


@dataclass(frozen=True)
class Fitted:
    state: State
    calibration: Calibration
    checks: list[Check]
    best: Check


def batch_size(config: Config, impressions: int) -> int:
    """The set size, or a power of two that gives an epoch a few hundred steps."""
    suited = 2 ** round(math.log2(max(impressions, 1) / 400))
    return config.training.batch_size or int(min(max(suited, 128), 2048))


class Schedule:
    """The batches of all epochs, each drawn afresh."""

    def __init__(self, config: Config, split: Split, after: int, devices: int) -> None:
        self.config, self.devices = config, devices
        self.history_key = split.log.history_key.numpy()
        times = split.log.time.numpy()
        self.time = times if config.training.newest_last else None
        wanted = times > after
        self.clicks, self.skips = (np.flatnonzero(wanted & (split.label == y)) for y in (1, 0))
        self.kept_skips = math.ceil(len(self.skips) * config.training.keep_negatives)
        self.impressions = len(self.clicks) + self.kept_skips
        # A warm start trains on a part of the split, with the batch size that suits the whole.
        size = batch_size(config, self.impressions * len(wanted) // wanted.sum())
        self.steps_per_epoch = math.ceil(self.impressions / size)

    def __call__(self) -> Iterator[np.ndarray]:
        random = np.random.default_rng(self.config.seed)
        for _ in range(self.config.training.epochs):
            chosen = np.zeros(len(self.history_key), bool)
            chosen[self.clicks] = True
            chosen[random.choice(self.skips, self.kept_skips, replace=False, shuffle=False)] = True
            order = shuffled_by_history(np.flatnonzero(chosen), self.history_key, random, self.time)
            yield from np.array_split(order.astype(np.int32), self.steps_per_epoch * self.devices)


def new_learner(config: Config, data: TrainingData) -> Learner:
    rows = {name: data.encoding.table_rows(name) for name in data.encoding.vocabularies}
    counts = example_counts(config, data.train, rows) if config.training.regularization else None
    return Learner(config, rows, choose_strategy(config.training), counts)


def training_steps(
    config: Config, data: TrainingData, learner: Learner, schedule: Schedule, averaging: float
) -> Iterator[float]:
    """Takes one step for each loss drawn from it."""
    large = schedule.impressions / schedule.steps_per_epoch >= _BATCH_WORTH_COMPILING
    fused = large and on_cpu(learner.strategy)
    if fused:
        learner.fuse()
    dropout = {
        name: config.training.id_dropout * (1 if table.holds_ids else _CATEGORY_DROPOUT)
        for name, table in learner.tables.items()
    }
    batches = iter(examples(config, data.train, schedule, dropout, fused))
    rate = tf.constant(averaging, tf.float32)
    while True:
        yield float(learner.train_step(batches, rate))


def epochs(
    config: Config, data: TrainingData, learner: Learner, after: int = -1
) -> Iterator[Measured]:
    """Trains for one more epoch for each result drawn from it."""
    started, settings = time.perf_counter(), config.training
    schedule = Schedule(config, data.train, after, learner.strategy.num_replicas_in_sync)
    validator = Validator(config, learner, data.validation)
    steps = schedule.steps_per_epoch
    window = max(steps * _AVERAGED_SHARE, min(steps, _AVERAGED_STEPS))
    averaging = 1 / window if settings.weight_averaging else 1
    losses = training_steps(config, data, learner, schedule, averaging)
    for epoch in range(1, settings.epochs + 1):
        if epoch > 1:
            for table in learner.tables.values():
                table.fade(settings.id_memory)
        loss = statistics.fmean(_with_progress(islice(losses, steps), epoch, steps))
        yield validator.check(epoch, time.perf_counter() - started, loss)


def _with_progress(losses: Iterator[float], epoch: int, steps: int) -> Iterator[float]:
    """The time left goes by the pace since the last line, as the first steps also compile."""
    said_at, said_step = time.perf_counter(), 0
    for step, loss in enumerate(losses, 1):
        if (seconds := time.perf_counter() - said_at) >= _PROGRESS_SECONDS:
            left = timedelta(seconds=round(seconds / (step - said_step) * (steps - step)))
            log.info("  epoch %d: %d%%, and about %s to go", epoch, 100 * step // steps, left)
            said_at, said_step = said_at + seconds, step
        yield loss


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
