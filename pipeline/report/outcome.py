"""A run's result, as `dinflow run --json` prints it and the reports folder keeps it."""

from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from pipeline.config import Config
from pipeline.evaluation.results import Baseline, Metrics
from pipeline.registry.versions import all_versions
from pipeline.storage import read_file

OUTCOME_FILE = "outcome.json"
REPORT_NAME = "%Y-%m-%dT%H%M%S"
_REPORT_NAMES = "????-??-??T??????"


class Outcome(BaseModel):
    status: Literal["pushed", "staged", "rejected", "unchanged"]
    reason: str
    version: int | None = None  # pushed or staged by this run or, when unchanged, live
    model_dir: str | None = None
    report: str | None = None
    finished: int
    seconds: dict[str, float] = {}  # by component
    test: Metrics | None = None
    baselines: dict[str, Baseline] = {}
    objectives: dict[str, Metrics] = {}  # the main one first
    held: bool = False  # staged without being asked to
    ranks_only: bool = False  # negatives were sampled, so scores are not click probabilities

    @property
    def headline(self) -> str:
        made = self.status in ("pushed", "staged")
        return self.status.title() + (f" version {self.version}" if made else "")

    @property
    def needs_attention(self) -> bool:
        return self.status == "rejected" or self.held


def read_outcome(report_dir: str, seconds: dict[str, float]) -> Outcome:
    """From the Report's artifact, with the times that are known once that has ended too."""
    outcome = Outcome.model_validate_json(read_file(report_dir, OUTCOME_FILE))
    return outcome.model_copy(update={"seconds": seconds})


def reports_dir(config: Config) -> Path:
    return config.pipeline_dir / "reports"


def earlier_outcomes(config: Config) -> list[Outcome]:
    """Oldest first."""
    return list(_outcomes(config).values())


def prune_reports(config: Config) -> None:
    """Pages show rows of the log, so they go in time. Outcomes hold only figures, and stay."""
    kept = {version.number for version in all_versions(config)}
    for file, outcome in list(_outcomes(config).items())[: -config.retention.reports]:
        if outcome.version not in kept:
            file.with_suffix(".html").unlink(missing_ok=True)


def _outcomes(config: Config) -> dict[Path, Outcome]:
    outcomes = {}
    for file in sorted(reports_dir(config).glob(f"{_REPORT_NAMES}.json")):
        with suppress(ValidationError):  # the user's own files may lie among them
            outcomes[file] = Outcome.model_validate_json(file.read_bytes())
    return outcomes
