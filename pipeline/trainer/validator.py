"""Measures a model in training on the validation split, as the gate will on the test split."""

import math
from typing import NamedTuple

import numpy as np
import polars as pl
import tensorflow as tf

from pipeline.config import Config
from pipeline.errors import DinflowError
from pipeline.evaluation import metrics
from pipeline.fields import MAIN_LABEL
from pipeline.manifest import Check
from pipeline.trainer.calibration import Calibration
from pipeline.trainer.learner import Learner
from pipeline.trainer.stream.examples import Example, Examples
from pipeline.trainer.stream.schedule import Batches
from pipeline.trainer.stream.windows import Window
from pipeline.transform.encoder import take_rows

_BATCH = 2048
_MOST_PAIRS = 200_000  # that look ahead; past this, only some users' do


class Measured(NamedTuple):
    check: Check
    calibration: Calibration
    sums: metrics.UserSums


class Validator:
    def __init__(self, config: Config, learner: Learner, window: Window) -> None:
        self.settings, self.by_request = config.training, window.by_request
        self.impressions = window.impressions.with_columns(pl.col("user").rle_id())
        self.label = self.impressions[MAIN_LABEL].to_numpy()
        each = np.arange(len(self.label))
        self.first, other = self._pairs()
        moment, candidate = np.r_[each, self.first], np.r_[each, other]
        # Questions about one moment travel together, and share its history.
        order = np.argsort(moment, kind="stable")
        asked = _asked(window, moment, candidate)
        self.batches = Batches.of(asked, order, min(_BATCH, len(order)))
        self._examples = Examples(config, learner.ranker.reach)
        dataset = self._examples.of(self.batches)
        self._each_batch = iter(dataset.repeat())
        self.predict = tf.function(learner.predict, [dataset.element_spec], autograph=False)

    def example_of(self, impressions: np.ndarray) -> Example:
        [example] = self._examples.of(
            Batches.of(self.batches.window, impressions, len(impressions))
        )
        return example

    def _pairs(self) -> tuple[np.ndarray, np.ndarray]:
        if self.by_request:
            return np.zeros(0, np.int64), np.zeros(0, np.int64)
        user = self.impressions["user"].to_numpy()
        first, other = metrics.pairs_ahead(user, self.label)
        kept = user[first] % (1 + len(first) // _MOST_PAIRS) == 0
        return first[kept], other[kept]

    def logits(self) -> tuple[np.ndarray, np.ndarray]:
        """Of each impression, and of the later one of each pair that looks ahead."""
        logit = np.empty(len(self.label) + len(self.first), np.float32)
        for chosen in self.batches.chosen:
            logit[chosen] = self.predict(next(self._each_batch))[MAIN_LABEL]
        return logit[: len(self.label)], logit[len(self.label) :]

    def check(self, epoch: float, seconds: float, loss: float | None) -> Measured:
        (logit, ahead), label = self.logits(), self.label
        if not np.isfinite(logit).all():
            raise DinflowError("Training diverged. Lower training.learning_rate and run again.")
        calibration = Calibration.for_sampling(self.settings.keep_negatives)
        if self.settings.calibrate:
            calibration = calibration.refitted(logit, label, metrics.weights_of(self.impressions))
        score = calibration.probability(logit.astype(np.float64))
        results = metrics.looked_ahead(label, logit, self.first, ahead) | {"score": score}
        sums = metrics.UserSums.of(self.impressions.with_columns(**results), self.by_request)
        check = Check(
            epoch=epoch,
            seconds=seconds,
            train_loss=loss,
            logloss=sums.logloss.value,
            auc=metrics.ScoreCounts.of(label, score).auc,
            gauc=_if_defined(sums.gauc),
            same_moment_gauc=_if_defined(sums.same_moment_gauc),
        )
        return Measured(check, calibration, sums)


def _if_defined(estimate: metrics.Estimate) -> float | None:
    return None if math.isnan(estimate.value) else estimate.value


def _asked(window: Window, moment: np.ndarray, candidate: np.ndarray) -> Window:
    """Impressions with the user, time and history of one, and the item and context of another."""
    log = window.log
    with tf.device("CPU"):
        asked = log._replace(
            block=tf.gather(log.block, moment),
            time=tf.gather(log.time, moment),
            history_end=tf.gather(log.history_end, moment),
            item=tf.gather(log.item, candidate),
            item_record=tf.gather(log.item_record, candidate),
            context_fields=take_rows(log.context_fields, candidate),
        )
    return window._replace(log=asked, impressions=window.impressions[candidate])
