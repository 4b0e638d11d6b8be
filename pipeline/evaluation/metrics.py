"""Exact metrics, shared by training, the Evaluator and `compare`.

Each is a ratio of sums over users. So two models' figures pair by user, and groups of users add.
"""

import math
from typing import NamedTuple

import numpy as np
import polars as pl

Z_95 = 1.96
LOOK_AHEAD = 8  # impressions that are scored at the moment of the one before them
_SMALLEST_PROBABILITY = 1e-7


class Estimate(NamedTuple):
    """A figure, and how far each user pulls it. NaN with no user: undefined, not zero."""

    value: float
    pulls: np.ndarray
    users: int

    @classmethod
    def ratio(cls, totals: np.ndarray, weights: np.ndarray) -> "Estimate":
        if not (weight := weights.sum()):
            return cls(math.nan, np.zeros(len(weights)), 0)
        value = float(totals.sum() / weight)
        return cls(value, (totals - value * weights) / weight, np.count_nonzero(weights))

    @property
    def error(self) -> float:
        """The standard error over users."""
        if self.users < 2:
            return math.nan
        return math.sqrt(self.pulls @ self.pulls * self.users / (self.users - 1))

    def minus(self, other: "Estimate") -> "Estimate":
        users = min(self.users, other.users)
        return Estimate(self.value - other.value, self.pulls - other.pulls, users)


def pairs_ahead(user: np.ndarray, label: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each impression with those of its user's next few that have the other label, in order.

    A user's impressions are together, oldest first.
    """
    differs = np.zeros((len(user), LOOK_AHEAD), bool)
    for step in range(1, LOOK_AHEAD + 1):
        differs[:-step, step - 1] = (user[:-step] == user[step:]) & (label[:-step] != label[step:])
    first, between = np.nonzero(differs)
    return first, first + between + 1


def looked_ahead(
    label: np.ndarray, score: np.ndarray, first: np.ndarray, other_score: np.ndarray
) -> dict[str, np.ndarray]:
    """Each impression's pairs, and how many are in the right order. Ties count a half."""
    lead = np.sign(score[first] - other_score) * np.where(label[first] == 1, 1, -1)
    return {
        "pairs_ahead": np.bincount(first, minlength=len(label)),
        "right_ahead": np.bincount(first, (lead + 1) / 2, len(label)).astype(np.float64),
    }


def weights_of(impressions: pl.DataFrame) -> np.ndarray:
    """How many impressions each stands for."""
    if "weight" in impressions:
        return impressions["weight"].to_numpy().astype(np.float64)
    return np.ones(len(impressions))


def chances_of(scored: pl.DataFrame) -> np.ndarray:
    return scored["chance" if "chance" in scored else "score"].to_numpy()


class UserSums:
    """One model's sums, with a row for each user. A group of users' tables can be stacked."""

    def __init__(self, table: pl.DataFrame) -> None:
        self.table = table

    @classmethod
    def of(cls, scored: pl.DataFrame, by_request: bool) -> "UserSums":
        """Takes `user`, `request`, `label` and `score`, and what `looked_ahead` gives, if any.

        With a `position`, it also compares the impressions that share one. Log loss and
        calibration are of the `chance` at that position, if it is given.
        """
        user, label, score = _numbered(scored, "user"), scored["label"], scored["score"]
        rows = _Rows(user, label.to_numpy().astype(np.float64), score.to_numpy().astype(np.float64))
        promised = chances_of(scored).astype(np.float64)
        chance = np.clip(promised, _SMALLEST_PROBABILITY, 1 - _SMALLEST_PROBABILITY)
        weights = weights_of(scored)
        sums = {
            "impressions": np.bincount(user),
            "weight": np.bincount(user, weights),
            "clicks": np.bincount(user, weights * rows.label),
            "score": np.bincount(user, weights * promised),
            "loss": np.bincount(user, weights * -np.log(np.where(rows.label, chance, 1 - chance))),
        }
        sums["right"], sums["pairs"] = _ordered_pairs(rows, user)
        if by_request:
            request = _numbered(scored, "user", "request")
            sums["request_right"], sums["request_pairs"] = _ordered_pairs(rows, request)
            sums["ndcg"], sums["ndcg_requests"] = _ndcg(rows, request)
        elif "pairs_ahead" in scored:
            for first, is_first in (("click", rows.label), ("skip", 1 - rows.label)):
                for name in ("right", "pairs"):
                    ahead = scored[f"{name}_ahead"].to_numpy()
                    sums[f"{first}_first_{name}"] = np.bincount(user, ahead * is_first)
        if "position" in scored:
            position = _numbered(scored, "user", "position")
            sums["position_right"], sums["position_pairs"] = _ordered_pairs(rows, position)
        return cls(pl.DataFrame(sums).cast(pl.Float64))

    def __getitem__(self, name: str) -> np.ndarray:
        """Zeros for a sum that this log or model does not have."""
        return self.table[name].to_numpy() if name in self.table else np.zeros(len(self.table))

    @property
    def logloss(self) -> Estimate:
        return Estimate.ratio(self["loss"], self["weight"])

    @property
    def calibration(self) -> Estimate:
        """The mean score over the click rate."""
        return Estimate.ratio(self["score"], self["clicks"])

    @property
    def calibration_error(self) -> Estimate:
        """How far calibration is from 1, as a logarithm, so that half is as bad as twice."""
        ratio = self.calibration
        if not ratio.value > 0:
            return ratio._replace(value=math.nan)
        logarithm = math.log(ratio.value)
        return Estimate(abs(logarithm), np.sign(logarithm) * ratio.pulls / ratio.value, ratio.users)

    @property
    def gauc(self) -> Estimate:
        return self._share_right("")

    @property
    def same_moment_gauc(self) -> Estimate:
        """Within requests, or else by looking ahead, where each label leads half of the pairs."""
        if "request_pairs" in self.table:
            return self._share_right("request_")
        clicks, skips = self._share_right("click_first_"), self._share_right("skip_first_")
        users = np.count_nonzero(self["click_first_pairs"] + self["skip_first_pairs"])
        return Estimate((clicks.value + skips.value) / 2, (clicks.pulls + skips.pulls) / 2, users)

    @property
    def same_position_gauc(self) -> Estimate:
        return self._share_right("position_")

    @property
    def ndcg(self) -> Estimate:
        return Estimate.ratio(self["ndcg"], self["ndcg_requests"])

    @property
    def ranking(self) -> Estimate:
        return self.gauc if math.isnan(self.same_moment_gauc.value) else self.same_moment_gauc

    @property
    def merit(self) -> Estimate:
        """The two figures in which the gate excuses no fall."""
        return self.ranking.minus(self.logloss)

    def lead_over(self, other: "UserSums") -> float:
        """In merit. The noisier ranking counts only for what lies beyond its standard error."""
        gain = self.ranking.minus(other.ranking)
        clear = np.nan_to_num(np.sign(gain.value) * max(abs(gain.value) - gain.error, 0))
        return float(clear) + other.logloss.value - self.logloss.value

    @property
    def aucs(self) -> np.ndarray:
        """Of each user with both a click and a skip."""
        both = self["pairs"] > 0
        return self["right"][both] / self["pairs"][both]

    @property
    def gauc_coverage(self) -> float:
        return self["impressions"][self["pairs"] > 0].sum() / self["impressions"].sum()

    @property
    def gauc_chance_error(self) -> float:
        """GAUC's standard error, were the scores random."""
        both = self["pairs"] > 0
        shown, pairs = self["impressions"][both], self["pairs"][both]
        variances = (shown + 1) / (12 * pairs)
        return math.sqrt(variances @ shown**2) / (shown.sum() or math.nan)

    def _share_right(self, kind: str) -> Estimate:
        """Each user's share of pairs in the right order, weighted by their impressions."""
        right, pairs = self[f"{kind}right"], self[f"{kind}pairs"]
        weights = self["impressions"] * (pairs > 0)
        return Estimate.ratio(weights * right / np.maximum(pairs, 1), weights)


class _Rows(NamedTuple):
    user: np.ndarray
    label: np.ndarray
    score: np.ndarray

    def by_user(self, group: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Adds up one value for each group of a user's rows."""
        owner = np.zeros(len(values), np.int64)
        owner[group] = self.user
        return np.bincount(owner, values)


def _numbered(table: pl.DataFrame, *columns: str) -> np.ndarray:
    key = pl.struct(columns) if len(columns) > 1 else pl.col(*columns)
    return table.select(key.rank("dense").cast(pl.Int64) - 1).to_series().to_numpy()


def _places(group: np.ndarray, score: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each row, how many of its group score higher, and how many the same, itself included."""
    order = np.lexsort((-score, group))
    starts_tie = np.ones(len(group), bool)
    starts_tie[1:] = (np.diff(group[order]) != 0) | (np.diff(score[order]) != 0)
    tie = np.empty(len(group), np.int64)
    tie[order] = np.cumsum(starts_tie) - 1
    sizes = np.bincount(group)
    group_start = np.cumsum(sizes) - sizes
    return np.flatnonzero(starts_tie)[tie] - group_start[group], np.bincount(tie)[tie]


def _ordered_pairs(rows: _Rows, group: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each user's pairs of a click and a skip within a group: the rightly ordered, and all.

    By the rank-sum formula, with ties counting a half.
    """
    higher, tied = _places(group, rows.score)
    sizes, clicks = np.bincount(group), np.bincount(group, rows.label)
    beaten = sizes[group] - higher - (tied + 1) / 2
    right = np.bincount(group, beaten * rows.label) - clicks * (clicks - 1) / 2
    return rows.by_user(group, right), rows.by_user(group, clicks * (sizes - clicks))


def _ndcg(rows: _Rows, request: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each user's sum over the requests with a click and a skip, and their number."""
    higher, tied = _places(request, rows.score)
    sizes, clicks = np.bincount(request), np.bincount(request, rows.label).astype(np.int64)
    gain_of_first = np.r_[0, np.cumsum(1 / np.log2(np.arange(sizes.max()) + 2))]
    discount = (gain_of_first[higher + tied] - gain_of_first[higher]) / tied
    mixed = (clicks > 0) & (clicks < sizes)
    ndcg = np.bincount(request, discount * rows.label) / gain_of_first[np.maximum(clicks, 1)]
    return rows.by_user(request, ndcg * mixed), rows.by_user(request, mixed)


class ScoreCounts(NamedTuple):
    """Clicks and skips at each distinct score, ascending: all that pooled metrics need."""

    score: np.ndarray
    clicks: np.ndarray
    skips: np.ndarray

    @classmethod
    def of(cls, label: np.ndarray, score: np.ndarray) -> "ScoreCounts":
        return cls.merged([cls(score, label, 1 - label)])

    @classmethod
    def merged(cls, parts: list["ScoreCounts"]) -> "ScoreCounts":
        score, clicks, skips = map(np.concatenate, zip(*parts, strict=True))
        distinct, place = np.unique(score, return_inverse=True)
        return cls(distinct, np.bincount(place, clicks), np.bincount(place, skips))

    @property
    def auc(self) -> float:
        pairs = self.clicks.sum() * self.skips.sum()
        beaten = np.cumsum(self.skips) - self.skips / 2
        return float(self.clicks @ beaten / pairs) if pairs else math.nan


def relative_improvement(auc: float, base_auc: float) -> float:
    """RelaImpr: the gain in distance from chance."""
    return (auc - 0.5) / (base_auc - 0.5) - 1 if base_auc > 0.5 else math.nan
