"""Exact GAUC and its companions, as one TFMA metric.

An extract holds vectors: all the impressions, within one slice, of a group of whole users.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import apache_beam as beam
import numpy as np
import tensorflow_model_analysis as tfma

from pipeline import metrics
from pipeline.components.evaluation.results import HISTOGRAM_BINS, Curves, Metrics
from pipeline.metrics import MeanOverUsers, ScoreCounts

CANDIDATE, LIVE = "candidate", "live"
USERS_KEY = "users"  # a small number for each impression's user
GAIN, GAIN_ERROR = "gauc_gain", "gauc_gain_error"


@dataclass
class _Sums:
    """One model's statistics for a group of users. Groups add up exactly."""

    scores: list[ScoreCounts] = field(default_factory=list)
    gauc: MeanOverUsers = field(default_factory=MeanOverUsers)
    gain: MeanOverUsers = field(default_factory=MeanOverUsers)
    chance_variance: float = 0.0
    histogram: np.ndarray = field(default_factory=lambda: np.zeros(HISTOGRAM_BINS, np.int64))

    def __add__(self, other: "_Sums") -> "_Sums":
        return _Sums(*(vars(self)[name] + value for name, value in vars(other).items()))

    def results(self) -> dict[str, Any]:
        pooled, gauc = ScoreCounts.merged(self.scores), self.gauc
        shown = pooled.clicks + pooled.skips
        tenth = ((np.cumsum(shown) - shown) * HISTOGRAM_BINS // shown.sum()).astype(int)
        sizes = np.bincount(tenth, shown)
        filled = sizes > 0
        return {
            "impressions": pooled.impressions,
            "auc": pooled.auc,
            "gauc": gauc.mean,
            "logloss": pooled.logloss,
            "calibration": pooled.calibration,
            "gauc_error": gauc.standard_error,
            "gauc_chance_error": math.sqrt(self.chance_variance) / (gauc.weight or math.nan),
            "gauc_coverage": gauc.weight / pooled.impressions,
            "gauc_users": gauc.users,
            GAIN: self.gain.mean,
            GAIN_ERROR: self.gain.standard_error,
            "user_aucs": self.histogram,
            "mean_scores": np.bincount(tenth, shown * pooled.score)[filled] / sizes[filled],
            "click_rates": np.bincount(tenth, pooled.clicks)[filled] / sizes[filled],
        }


class _Summarise(tfma.metrics.Preprocessor):
    def process(self, extracts: tfma.Extracts) -> Iterator[tfma.Extracts]:
        user, label = extracts[USERS_KEY], extracts[tfma.LABELS_KEY]
        scores = extracts[tfma.PREDICTIONS_KEY]
        aucs = {name: metrics.user_aucs(user, label, score) for name, score in scores.items()}
        sums = {
            name: _Sums(
                scores=[ScoreCounts.of(label, scores[name])],
                gauc=MeanOverUsers.of(users.auc, users.impressions),
                chance_variance=float(users.chance_variance @ users.impressions.astype(float) ** 2),
                histogram=np.histogram(users.auc, HISTOGRAM_BINS, (0, 1))[0],
            )
            for name, users in aucs.items()
        }
        if LIVE in aucs:
            sums[CANDIDATE].gain = metrics.gauc_gain(aucs[CANDIDATE], aucs[LIVE])
        yield {"sums": sums}


class _Add(beam.CombineFn):
    def __init__(self, models: list[str]) -> None:
        self.models = models

    def create_accumulator(self) -> dict[str, _Sums]:
        return {name: _Sums() for name in self.models}

    def add_input(self, total: dict[str, _Sums], extracts: tfma.Extracts) -> dict[str, _Sums]:
        return self.merge_accumulators([total, extracts["sums"]])

    def merge_accumulators(self, parts: Iterable[dict[str, _Sums]]) -> dict[str, _Sums]:
        parts = list(parts)
        return {name: sum((part[name] for part in parts), _Sums()) for name in self.models}

    def extract_output(self, total: dict[str, _Sums]) -> dict[tfma.metrics.MetricKey, Any]:
        return {
            tfma.metrics.MetricKey(name, model): value
            for model, sums in total.items()
            for name, value in sums.results().items()
        }


def _computations(model_names: list[str]) -> list[tfma.metrics.MetricComputation]:
    models = model_names if len(model_names) > 1 else [CANDIDATE]
    names = [*Metrics.model_fields, *Curves.model_fields, GAIN, GAIN_ERROR]
    keys = [tfma.metrics.MetricKey(name, model) for model in models for name in names]
    return [tfma.metrics.MetricComputation(keys, [_Summarise("ranking_sums")], _Add(models))]


class RankingMetrics(tfma.metrics.Metric):
    def __init__(self) -> None:
        super().__init__(_computations)
