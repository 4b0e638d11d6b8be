"""What the Evaluator measured, and the rule that blesses a model."""

import math
from pathlib import Path
from typing import Self

from pydantic import BaseModel

from pipeline.metrics import Z_95
from pipeline.storage import read_file, write_file

OVERALL = ("all", "all")
UNSEEN = ("period", "after the live model's training")
HISTOGRAM_BINS = 10
_CLEARLY = 3  # standard errors: random scores pass about once in a thousand runs
_FILE = "evaluation.json"


class Metrics(BaseModel):
    """One model on one slice. A metric that is undefined there is None."""

    impressions: int
    auc: float | None
    gauc: float | None
    logloss: float
    calibration: float | None
    gauc_error: float | None  # standard error over users
    gauc_chance_error: float | None  # the same, were the scores random
    gauc_coverage: float  # the share of impressions whose user has a click and a skip
    gauc_users: int


class Gain(BaseModel):
    """The candidate's GAUC minus the live model's, paired by user."""

    gauc: float
    error: float

    @property
    def interval(self) -> tuple[float, float]:
        return self.gauc - Z_95 * self.error, self.gauc + Z_95 * self.error

    @property
    def is_noise(self) -> bool:
        return not abs(self.gauc) > Z_95 * self.error

    def __str__(self) -> str:
        return "{:+.4f} (95% interval {:+.4f} to {:+.4f})".format(self.gauc, *self.interval)


class Slice(BaseModel):
    name: str
    value: str
    candidate: Metrics
    live: Metrics | None = None
    gain: Gain | None = None


class Curves(BaseModel):
    """The candidate on the whole test split."""

    user_aucs: list[int]  # users in equal bins from 0 to 1
    mean_scores: list[float]  # by tenth of the scores
    click_rates: list[float]


class Evaluation(BaseModel):
    blessed: bool
    reason: str
    live_version: int | None
    slices: list[Slice]
    curves: Curves

    @property
    def overall(self) -> Slice:
        return next(each for each in self.slices if (each.name, each.value) == OVERALL)

    @classmethod
    def read(cls, folder: str | Path) -> Self:
        return cls.model_validate_json(read_file(folder, _FILE))

    def write(self, folder: str | Path) -> None:
        write_file(folder, _FILE, self.model_dump_json(indent=1).encode())


def verdict(
    slices: list[Slice],
    live_version: int | None,
    obstacle: str | None,
    tolerance: float,
    accept_changes: bool,
) -> tuple[bool, str]:
    """Whether to push, and why. `obstacle` says why the live model could not score the split."""
    by_key = {(each.name, each.value): each for each in slices}
    test = by_key[OVERALL].candidate
    if test.gauc is None:
        return False, (
            "GAUC is undefined: no user has both a click and a skip in the test split. "
            "Lengthen data.split.test."
        )
    needed = 0.5 + _CLEARLY * max(test.gauc_error or 0, test.gauc_chance_error or 0)
    if not test.gauc > needed:
        return False, (
            f"Test GAUC {test.gauc:.4f} is not clearly better than chance: with "
            f"{test.gauc_users:,} users it must exceed {needed:.4f}. Check the label column and "
            "the test period, or bring more data."
        )
    better = f"Test GAUC {test.gauc:.4f} is clearly better than chance"
    if live_version is None:
        return True, f"{better}, and no model is live."

    gain = by_key[UNSEEN].gain if UNSEEN in by_key else None
    if gain is None:
        cause = obstacle or "it was trained on the test period"
        problem = f"{better}, but live version {live_version} cannot be compared: {cause}."
        if accept_changes:
            return True, f"{problem} The change was accepted."
        return False, f"{problem} To replace it all the same, run with --accept-changes."
    against = f"against live version {live_version} is {gain}"
    if gain.gauc < -tolerance or math.isnan(gain.gauc):
        return False, (
            f"The change in test GAUC {against}: a drop of more than gate.tolerance, {tolerance}."
        )
    return True, f"{better}, and the change {against}."
