"""What the Evaluator measured. Fields with a default are absent from format 1."""

from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, model_validator

from pipeline.config import Config
from pipeline.evaluation.metrics import Z_95
from pipeline.storage import read_file, write_file

OVERALL = ("all", "all")
UNSEEN = ("period", "after the live model's training")
# The slices with these names have a value for each objective besides the main one.
OBJECTIVE, UNSEEN_OBJECTIVE = "further objective", "further objective, after the live model's"
HISTOGRAM_BINS = 10
CANDIDATE, LIVE, ITEM_RATE, BASELINE = "candidate", "live", "item click rate", "baseline"
MEAN_RATE = "mean rate"  # the baseline of a further objective
# The figures that are compared user by user.
PAIRED = {
    "gauc": "GAUC",
    "same_moment_gauc": "same-moment GAUC",
    "same_position_gauc": "GAUC at equal positions",
    "ndcg": "NDCG",
    "logloss": "log loss",
    "calibration_error": "calibration error",
}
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
    users: int | None = None
    same_moment_gauc: float | None = None
    same_moment_error: float | None = None
    same_moment_users: int = 0
    same_position_gauc: float | None = None
    ndcg: float | None = None


class Change(BaseModel):
    """The candidate's figure minus another model's, with its standard error over users."""

    value: float
    error: float

    @property
    def interval(self) -> tuple[float, float]:
        return self.value - Z_95 * self.error, self.value + Z_95 * self.error

    @property
    def is_noise(self) -> bool:
        return not abs(self.value) > Z_95 * self.error

    def __str__(self) -> str:
        return f"{self.value:+.4f} ± {Z_95 * self.error:.4f}"


class Baseline(Metrics):
    changes: dict[str, Change]


class Slice(BaseModel):
    name: str
    value: str
    candidate: Metrics
    live: Metrics | None = None
    changes: dict[str, Change] = {}  # from the live model
    baselines: dict[str, Baseline] = {}

    @model_validator(mode="before")
    @classmethod
    def _from_format_1(cls, fields: dict[str, Any]) -> dict[str, Any]:
        if gain := fields.get("gain"):
            return fields | {"changes": {"gauc": {"value": gain["gauc"], "error": gain["error"]}}}
        return fields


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
    losses: dict[str, Change] = {}  # by metric: its fall since the best version, if it has one

    @property
    def overall(self) -> Slice:
        return next(each for each in self.slices if (each.name, each.value) == OVERALL)

    def objectives(self, config: Config) -> dict[str, Metrics]:
        """The candidate's figures for each, the main one first."""
        further = {each.value: each.candidate for each in self.slices if each.name == OBJECTIVE}
        main, *others = (label.name for label in config.labels)
        return {main: self.overall.candidate} | {name: further[name] for name in others}

    @classmethod
    def read(cls, folder: str | Path) -> Self:
        return cls.model_validate_json(read_file(folder, _FILE))

    def write(self, folder: str | Path) -> None:
        write_file(folder, _FILE, self.model_dump_json(indent=1).encode())
