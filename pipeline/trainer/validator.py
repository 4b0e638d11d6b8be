"""Measures a model in training on the validation split, as the gate will on the test split."""

import math
from collections.abc import Mapping
from functools import cache
from itertools import islice
from typing import NamedTuple

import numpy as np
import polars as pl
import tensorflow as tf
from scipy.special import expit

from pipeline.config import Config
from pipeline.config.labels import Label
from pipeline.config.objectives import MAIN_LABEL
from pipeline.errors import DinflowError
from pipeline.evaluation import metrics
from pipeline.manifest import Check
from pipeline.slots import SlotEffects, first_slot
from pipeline.trainer.calibration import Calibration, Calibrations, Values, final_logits
from pipeline.trainer.learner import Learner
from pipeline.trainer.stream.examples import Example, Examples
from pipeline.trainer.stream.schedule import Batches
from pipeline.trainer.stream.training_data import TrainingData
from pipeline.trainer.stream.windows import Window
from pipeline.transform.encoder import take_rows
from serving.threads import side_by_side

Arrays = dict[str, np.ndarray]  # by label
_BATCH = 2048
_SHOWN = "shown"  # the validation split, without the pairs that look ahead
_MOST_PAIRS = 200_000  # that look ahead; past this, only some users' do


class Measured(NamedTuple):
    check: Check
    calibrations: Calibrations
    sums: metrics.UserSums  # of the main objective

    @property
    def logloss(self) -> float:
        """Of all objectives together."""
        return self.check.logloss + sum(self.check.objectives.values())

    def lead_over(self, other: "Measured") -> float:
        further = sum(other.check.objectives.values()) - sum(self.check.objectives.values())
        return self.sums.lead_over(other.sums) + further


class _Answers(NamedTuple):
    """The model on some impressions."""

    impressions: pl.DataFrame
    logits: Arrays
    seen: Arrays  # in each one's slot


class Validator:
    def __init__(self, config: Config, learner: Learner, data: TrainingData) -> None:
        window, self._config = data.validation, config
        self.by_request, self._slots = window.by_request, data.train.slots
        self.impressions = window.impressions.with_columns(pl.col("user").rle_id())
        self.label = self.impressions[MAIN_LABEL].to_numpy()
        each = np.arange(len(self.label))
        self.first, other = self._pairs()
        moment, candidate = np.r_[each, self.first], np.r_[each, other]
        # Questions about one moment travel together, and share its history.
        order = np.argsort(moment, kind="stable")
        self._batches = {MAIN_LABEL: _in_batches(_asked(window, moment, candidate), order)}
        for key, own in {_SHOWN: window, **data.own_validation}.items():
            self._batches[key] = _in_batches(own, np.arange(len(own.impressions)))
        self._examples = Examples(config, learner.ranker.reach)
        datasets = {key: self._examples.of(batches) for key, batches in self._batches.items()}
        self._each_batch = cache(lambda key: iter(datasets[key].repeat()))
        signature = [datasets[MAIN_LABEL].element_spec]
        self.predict = tf.function(learner.predict, signature, autograph=False)
        self.predict.get_concrete_function()  # before several threads ask for it

    def example_of(self, impressions: np.ndarray) -> Example:
        window = self._batches[MAIN_LABEL].window
        [example] = self._examples.of(Batches.of(window, impressions, len(impressions)))
        return example

    def _pairs(self) -> tuple[np.ndarray, np.ndarray]:
        if self.by_request:
            return np.zeros(0, np.int64), np.zeros(0, np.int64)
        user = self.impressions["user"].to_numpy()
        first, other = metrics.pairs_ahead(user, self.label)
        kept = user[first] % (1 + len(first) // _MOST_PAIRS) == 0
        return first[kept], other[kept]

    def logits(self) -> tuple[np.ndarray, np.ndarray]:
        """The main head's: of each impression, and of the later of each pair that looks ahead."""
        return self._apart(self._answers(MAIN_LABEL))

    def _apart(self, answers: _Answers) -> tuple[np.ndarray, np.ndarray]:
        logit = answers.logits[MAIN_LABEL]
        return logit[: len(self.label)], logit[len(self.label) :]

    def _answers(self, key: str) -> _Answers:
        batches = self._batches[key]
        rows = batches.window.impressions
        logits = {label.key: np.empty(len(rows)) for label in self._config.labels}
        examples = islice(self._each_batch(key), len(batches.chosen))
        predictions = side_by_side(self.predict, examples)
        for chosen, prediction in zip(batches.chosen, predictions, strict=True):
            for name, logit in prediction.logits.items():
                logits[name][chosen] = logit
        if not all(np.isfinite(logit).all() for logit in logits.values()):
            raise DinflowError("Training diverged. Lower training.learning_rate and run again.")
        seen = {name: table.numpy()[rows["slot"]] for name, table in prediction.seen.items()}
        return _Answers(rows, logits, seen)

    def check(self, epoch: float, seconds: float, loss: float | None) -> Measured:
        main, labels = self._answers(MAIN_LABEL), self._config.labels
        logit, ahead = self._apart(main)
        shown = self._shown(main)
        calibrations: dict[str, Calibration] = {}
        chances, losses = {}, {}
        for label in labels:
            answers = self._answers(label.key) if label.lags else shown
            calibrations[label.key] = self._calibrated(label, answers, calibrations)
            final = final_logits(labels, answers.logits, answers.seen, calibrations)[label.key]
            chances[label.key] = expit(final)
            signed = np.where(answers.impressions[label.key] == 1, -final, final)
            weights = metrics.weights_of(answers.impressions)
            losses[label.name] = np.average(np.logaddexp(0, signed), weights=weights)
        score = calibrations[MAIN_LABEL].probability(logit)
        results = metrics.looked_ahead(self.label, logit, self.first, ahead)
        results |= {"score": score, "chance": chances[MAIN_LABEL]}
        sums = metrics.UserSums.of(self.impressions.with_columns(**results), self.by_request)
        check = Check(
            epoch=epoch,
            seconds=seconds,
            train_loss=loss,
            logloss=sums.logloss.value,
            auc=metrics.ScoreCounts.of(self.label, score).auc,
            gauc=_if_defined(sums.gauc),
            same_moment_gauc=_if_defined(sums.same_moment_gauc),
            objectives={label.name: losses[label.name] for label in labels[1:]},
        )
        return Measured(check, calibrations, sums)

    def recalibrated(self, earlier: Calibrations) -> Calibrations:
        """Once validation has been learned, as the periods of a label that lags never are."""
        calibrations = dict(earlier)
        if not self._config.training.calibrate:
            return calibrations
        shown = self._answers(_SHOWN)
        for label in self._config.labels:
            key = label.key
            if label.lags:
                calibrations[key] = self._calibrated(label, self._answers(key), calibrations)
            else:
                evidence = self._evidence(label, shown, calibrations)
                calibrations[key] = earlier[key].refitted(*evidence, were_learned=True)
        return calibrations

    def _shown(self, answers: _Answers) -> _Answers:
        """Without the pairs that look ahead."""
        return tf.nest.map_structure(lambda values: values[: len(self.label)], answers)

    def _calibrated(self, label: Label, answers: _Answers, others: Calibrations) -> Calibration:
        start = Calibration.for_sampling(self._config)
        if not self._config.training.calibrate:
            return start
        return start.refitted(*self._evidence(label, answers, others))

    def _evidence(
        self, label: Label, answers: _Answers, others: Calibrations
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, Values]:
        """The logits, outcomes and weights to calibrate by, and the precondition's logits."""
        rows, before = answers.impressions, answers.seen.get(label.key, np.inf)
        if label.after:
            labels = self._config.labels
            before = final_logits(labels, answers.logits, answers.seen, others)[label.after]
        outcomes, weights = rows[label.key].to_numpy(), metrics.weights_of(rows)
        return answers.logits[label.key], outcomes, weights, before

    def slot_effects(self) -> SlotEffects | None:
        if not self._config.data.columns.position:
            return None
        seen: Mapping[str, tf.Tensor] = self.predict(self.example_of(np.arange(1))).seen
        labels, factors = self._config.labels, Arrays()
        for label in labels:
            chance = factors[label.after] if label.after else expit(seen[label.key].numpy())
            factors[label.key] = chance / chance[first_slot(self._slots)]
        return SlotEffects(
            impressions=self._slots.tolist(),
            factors={label.name: factors[label.key].tolist() for label in labels},
        )


def _if_defined(estimate: metrics.Estimate) -> float | None:
    return None if math.isnan(estimate.value) else estimate.value


def _in_batches(window: Window, order: np.ndarray) -> Batches:
    return Batches.of(window, order, min(_BATCH, len(order)))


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
