"""Exact ranking metrics on arrays, shared by training, the Evaluator and `compare`."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

Z_95 = 1.96
_SMALLEST_PROBABILITY = 1e-7


class UserAucs(NamedTuple):
    """One entry for each user with both a click and a skip, in the order of their numbers."""

    auc: np.ndarray
    impressions: np.ndarray
    chance_variance: np.ndarray  # of the AUC, were the scores random


def user_aucs(user: np.ndarray, label: np.ndarray, score: np.ndarray) -> UserAucs:
    """Each user's AUC by the rank-sum formula, ties counting a half. Users are small integers."""
    order = np.lexsort((score, user))
    user, label, score = user[order], label[order], score[order]
    starts_tie = np.ones(len(user), bool)
    starts_tie[1:] = (user[1:] != user[:-1]) | (score[1:] != score[:-1])
    tie = np.cumsum(starts_tie) - 1
    impressions = np.bincount(user)
    first = np.cumsum(impressions) - impressions
    rank = (np.flatnonzero(starts_tie) + (np.bincount(tie) + 1) / 2)[tie] - first[user]
    clicks, rank_sum = np.bincount(user, label), np.bincount(user, rank * label)
    pairs = clicks * (impressions - clicks)
    both = pairs > 0
    auc = (rank_sum - clicks * (clicks + 1) / 2)[both] / pairs[both]
    return UserAucs(auc, impressions[both], (impressions[both] + 1) / (12 * pairs[both]))


@dataclass(frozen=True)
class MeanOverUsers:
    """A weighted mean with its standard error, as sums that add across groups of users."""

    users: float = 0
    weight: float = 0
    total: float = 0
    squared_weight: float = 0
    squared_weight_value: float = 0
    squared_weight_square: float = 0

    @classmethod
    def of(cls, values: np.ndarray, weights: np.ndarray) -> Self:
        w = weights.astype(np.float64)
        terms = (w, w * values, w * w, w * w * values, (w * values) ** 2)
        return cls(len(w), *(float(term.sum()) for term in terms))

    def __add__(self, other: Self) -> Self:
        return type(self)(*(vars(self)[name] + value for name, value in vars(other).items()))

    @property
    def mean(self) -> float:
        """NaN with no user: undefined, not zero."""
        return self.total / self.weight if self.weight else math.nan

    @property
    def standard_error(self) -> float:
        if self.users < 2:
            return math.nan
        mean = self.mean
        spread = (
            self.squared_weight_square
            - 2 * mean * self.squared_weight_value
            + mean * mean * self.squared_weight
        )
        return math.sqrt(max(spread, 0) * self.users / (self.users - 1)) / self.weight


def gauc(user: np.ndarray, label: np.ndarray, score: np.ndarray) -> MeanOverUsers:
    users = user_aucs(user, label, score)
    return MeanOverUsers.of(users.auc, users.impressions)


def gauc_gain(ours: UserAucs, theirs: UserAucs) -> MeanOverUsers:
    """The difference of two models' GAUC on the same impressions, paired by user."""
    return MeanOverUsers.of(ours.auc - theirs.auc, ours.impressions)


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
    def impressions(self) -> int:
        return int(self.clicks.sum() + self.skips.sum())

    @property
    def auc(self) -> float:
        pairs = self.clicks.sum() * self.skips.sum()
        beaten = np.cumsum(self.skips) - self.skips / 2
        return float(self.clicks @ beaten / pairs) if pairs else math.nan

    @property
    def logloss(self) -> float:
        p = np.clip(self.score.astype(np.float64), _SMALLEST_PROBABILITY, 1 - _SMALLEST_PROBABILITY)
        return float(-(self.clicks @ np.log(p) + self.skips @ np.log1p(-p)) / self.impressions)

    @property
    def calibration(self) -> float:
        """The mean score over the click rate."""
        clicks = self.clicks.sum()
        return float((self.clicks + self.skips) @ self.score / clicks) if clicks else math.nan


def relative_improvement(auc: float, base_auc: float) -> float:
    """RelaImpr: the gain in distance from chance."""
    return (auc - 0.5) / (base_auc - 0.5) - 1 if base_auc > 0.5 else math.nan
