"""A run's result, as `dinflow run --json` prints it and the reports folder keeps it."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from pipeline.components.evaluation.results import Metrics
from pipeline.config import Config
from pipeline.storage import read_file

OUTCOME_FILE = "outcome.json"


class Outcome(BaseModel):
    status: Literal["pushed", "rejected", "unchanged"]
    reason: str
    version: int | None = None  # pushed by this run or, when unchanged, live
    model_dir: str | None = None
    report: str | None = None
    finished: int
    seconds: dict[str, float] = {}  # by component
    test: Metrics | None = None
    ranks_only: bool = False  # negatives were sampled, so scores are not click probabilities

    @property
    def headline(self) -> str:
        return f"Pushed version {self.version}" if self.status == "pushed" else self.status.title()


def read_outcome(report_dir: str, seconds: dict[str, float]) -> Outcome:
    """From the Report's artifact, with the times that are known once that has ended too."""
    outcome = Outcome.model_validate_json(read_file(report_dir, OUTCOME_FILE))
    return outcome.model_copy(update={"seconds": seconds})


def reports_dir(config: Config) -> Path:
    return config.pipeline_dir / "reports"


def earlier_outcomes(config: Config) -> list[Outcome]:
    """Oldest first."""
    files = sorted(reports_dir(config).glob("*.json"))
    return [Outcome.model_validate_json(file.read_bytes()) for file in files]
