"""Exact GAUC and its companions, as one TFMA metric.

An extract holds each model's sums for a group of whole users, within one slice.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import apache_beam as beam
import numpy as np
import polars as pl
import tensorflow_model_analysis as tfma

from pipeline.evaluation.metrics import ScoreCounts, UserSums, chances_of
from pipeline.evaluation.results import CANDIDATE, HISTOGRAM_BINS, PAIRED

SUMS_KEY = "sums"
ERROR = "_error"
CHANGE = "_change"  # under each other model: the candidate's figure minus that model's


@dataclass
class Sums:
    """One model's statistics for some groups of users."""

    scores: list[ScoreCounts] = field(default_factory=list)
    chances: list[ScoreCounts] = field(default_factory=list)  # at the logged positions, if any
    users: list[pl.DataFrame] = field(default_factory=list)

    @classmethod
    def of(cls, scored: pl.DataFrame, by_request: bool) -> "Sums":
        label = scored["label"].to_numpy()
        pooled = ScoreCounts.of(label, scored["score"].to_numpy())
        chances = [ScoreCounts.of(label, chances_of(scored))] if "chance" in scored else []
        return cls([pooled], chances, [UserSums.of(scored, by_request).table])

    def __add__(self, other: "Sums") -> "Sums":
        return Sums(
            self.scores + other.scores, self.chances + other.chances, self.users + other.users
        )


def figures(users: UserSums, pooled: ScoreCounts) -> dict[str, Any]:
    """The fields of `Metrics`."""
    return {
        "impressions": int(users["impressions"].sum()),
        "users": len(users.table),
        "auc": pooled.auc,
        "gauc": users.gauc.value,
        "logloss": users.logloss.value,
        "calibration": users.calibration.value,
        "gauc_error": users.gauc.error,
        "gauc_chance_error": users.gauc_chance_error,
        "gauc_coverage": float(users.gauc_coverage),
        "gauc_users": int(users.gauc.users),
        "same_moment_gauc": users.same_moment_gauc.value,
        "same_moment_error": users.same_moment_gauc.error,
        "same_moment_users": int(users.same_moment_gauc.users),
        "same_position_gauc": users.same_position_gauc.value,
        "ndcg": users.ndcg.value,
    }


def _curves(users: UserSums, pooled: ScoreCounts) -> dict[str, np.ndarray]:
    shown = pooled.clicks + pooled.skips
    tenth = ((np.cumsum(shown) - shown) * HISTOGRAM_BINS // shown.sum()).astype(int)
    sizes = np.bincount(tenth, shown)
    filled = sizes > 0
    return {
        "user_aucs": np.histogram(users.aucs, HISTOGRAM_BINS, (0, 1))[0],
        "mean_scores": np.bincount(tenth, shown * pooled.score)[filled] / sizes[filled],
        "click_rates": np.bincount(tenth, pooled.clicks)[filled] / sizes[filled],
    }


def _changes(candidate: UserSums, other: UserSums) -> Iterator[tuple[str, float]]:
    for name in PAIRED:
        change = getattr(candidate, name).minus(getattr(other, name))
        yield name + CHANGE, change.value
        yield name + CHANGE + ERROR, change.error


class _Pick(tfma.metrics.Preprocessor):
    def process(self, extracts: tfma.Extracts) -> Iterator[tfma.Extracts]:
        yield {SUMS_KEY: extracts[SUMS_KEY]}


class _Add(beam.CombineFn):
    def __init__(self, models: list[str]) -> None:
        self.models = models

    def create_accumulator(self) -> dict[str, Sums]:
        return {name: Sums() for name in self.models}

    def add_input(self, total: dict[str, Sums], extracts: tfma.Extracts) -> dict[str, Sums]:
        return self.merge_accumulators([total, extracts[SUMS_KEY]])

    def merge_accumulators(self, parts: Iterable[dict[str, Sums]]) -> dict[str, Sums]:
        parts = list(parts)
        return {n: sum((part[n] for part in parts if n in part), Sums()) for n in self.models}

    def extract_output(self, total: dict[str, Sums]) -> dict[tfma.metrics.MetricKey, Any]:
        total = {model: sums for model, sums in total.items() if sums.users}
        users = {model: UserSums(pl.concat(sums.users)) for model, sums in total.items()}
        results: dict[tfma.metrics.MetricKey, Any] = {}
        for model, sums in total.items():
            pooled = ScoreCounts.merged(sums.scores)
            values = figures(users[model], pooled)
            if model == CANDIDATE:
                values |= _curves(users[model], ScoreCounts.merged(sums.chances or [pooled]))
            else:
                values |= _changes(users[CANDIDATE], users[model])
            results |= {tfma.metrics.MetricKey(name, model): v for name, v in values.items()}
        return results


def _computations(model_names: list[str]) -> list[tfma.metrics.MetricComputation]:
    keys = [tfma.metrics.MetricKey("gauc", model) for model in model_names]
    return [tfma.metrics.MetricComputation(keys, [_Pick("ranking_sums")], _Add(model_names))]


class RankingMetrics(tfma.metrics.Metric):
    def __init__(self) -> None:
        super().__init__(_computations)
