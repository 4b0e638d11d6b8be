"""Measures a model in training on the validation split, as the gate will on the test split."""

import math
from typing import NamedTuple

import numpy as np
import polars as pl
import tensorflow as tf

from pipeline.config import Config
from pipeline.errors import DinflowError
from pipeline.evaluation import metrics
from pipeline.manifest import Check
from pipeline.trainer.batches import examples, in_order
from pipeline.trainer.calibration import Calibration
from pipeline.trainer.encoded_log import take_rows
from pipeline.trainer.learner import Learner
from pipeline.trainer.training_data import Split

_BATCH = 2048
_MOST_PAIRS = 200_000  # that look ahead; past this, only some users' do


class Measured(NamedTuple):
    check: Check
    calibration: Calibration
    sums: metrics.UserSums


class Validator:
    def __init__(self, config: Config, learner: Learner, split: Split) -> None:
        self.settings, self.learner, self.split = config.training, learner, split
        each = np.arange(len(split.label))
        self.first, other = _pairs(split)
        # Questions about one moment travel together, and share its history.
        self.order = np.argsort(np.r_[each, self.first], kind="stable")
        asked = _asked(split, np.r_[each, self.first][self.order], np.r_[each, other][self.order])
        self.batches = math.ceil(len(self.order) / _BATCH)
        dataset = examples(config, asked, lambda: in_order(len(self.order), _BATCH))
        self.examples = iter(dataset.repeat())

    def logits(self) -> tuple[np.ndarray, np.ndarray]:
        """Of each impression, and of the later one of each pair that looks ahead."""
        logit = np.empty(len(self.order), np.float32)
        batches = [self.learner.predict(self.examples) for _ in range(self.batches)]
        logit[self.order] = np.concatenate(batches)
        return logit[: len(self.split.label)], logit[len(self.split.label) :]

    def check(self, epoch: float, seconds: float, loss: float) -> Measured:
        (logit, ahead), split = self.logits(), self.split
        if not np.isfinite(logit).all():
            raise DinflowError("Training diverged. Lower training.learning_rate and run again.")
        calibration = Calibration.for_sampling(self.settings.keep_negatives)
        if self.settings.calibrate:
            calibration = calibration.refitted(logit, split.label)
        score = calibration.probability(logit.astype(np.float64))
        columns = {"user": split.user, "request": split.request, "label": split.label}
        columns |= metrics.looked_ahead(split.label, logit, self.first, ahead)
        sums = metrics.UserSums.of(pl.DataFrame(columns | {"score": score}), split.by_request)
        check = Check(
            epoch=epoch,
            seconds=seconds,
            train_loss=loss,
            logloss=sums.logloss.value,
            auc=metrics.ScoreCounts.of(split.label, score).auc,
            gauc=_if_defined(sums.gauc),
            same_moment_gauc=_if_defined(sums.same_moment_gauc),
        )
        return Measured(check, calibration, sums)


def _if_defined(estimate: metrics.Estimate) -> float | None:
    return None if math.isnan(estimate.value) else estimate.value


def _pairs(split: Split) -> tuple[np.ndarray, np.ndarray]:
    if split.by_request:
        return np.zeros(0, np.int64), np.zeros(0, np.int64)
    first, other = metrics.pairs_ahead(split.user, split.label)
    kept = split.user[first] % (1 + len(first) // _MOST_PAIRS) == 0
    return first[kept], other[kept]


def _asked(split: Split, moment: np.ndarray, candidate: np.ndarray) -> Split:
    """Impressions with the user, time and history of one, and the item and context of another."""
    log = split.log
    with tf.device("CPU"):
        asked = log._replace(
            block=tf.gather(log.block, moment),
            time=tf.gather(log.time, moment),
            history_end=tf.gather(log.history_end, moment),
            item=tf.gather(log.item, candidate),
            context_fields=take_rows(log.context_fields, candidate),
        )
    return split._replace(log=asked, label=split.label[candidate])
