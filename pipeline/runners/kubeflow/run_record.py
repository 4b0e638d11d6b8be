"""What the tasks of one run share: a file on the volume, written under the pipeline's lock."""

import re
import time
from datetime import date
from pathlib import Path
from typing import Self

from pydantic import BaseModel

from pipeline.config import Config
from pipeline.errors import DinflowError
from pipeline.ingestion.fingerprint import InputFiles
from pipeline.report.outcome import Outcome
from pipeline.storage import replace_file

_DAY = 86_400
_ABANDONED_AFTER = 2 * _DAY  # with no task ending
_FORGOTTEN_AFTER = 30 * _DAY


class RunRecord(BaseModel):
    """The first task settles all but the last two fields."""

    run_id: str
    config: Config
    started: int
    files: InputFiles
    refused_days: dict[date, int]
    model_fingerprint: str
    live_version: int | None
    failed: bool = False
    outcome: Outcome | None = None  # once it is set, the tasks that remain have no work

    @classmethod
    def read(cls, folder: str | Path, run_id: str) -> Self:
        return cls.model_validate_json(_file(folder, run_id).read_bytes())

    def write(self) -> None:
        replace_file(_file(records_dir(self.config), self.run_id), self.model_dump_json(indent=1))


def records_dir(config: Config) -> Path:
    return config.pipeline_dir / "kubeflow"


def log_file(config: Config, run_id: str) -> Path:
    return _file(records_dir(config), run_id).with_suffix(".log")


def unfinished_runs(config: Config) -> list[str]:
    """Reads loosely, since another release of dinflow may have written a record."""
    files = [file for file in records_dir(config).glob("*.json") if _age(file) < _ABANDONED_AFTER]
    states = {file.stem: _State.model_validate_json(file.read_bytes()) for file in files}
    return [run_id for run_id, state in states.items() if not (state.failed or state.outcome)]


def forget_old_runs(config: Config) -> None:
    for file in records_dir(config).glob("*"):
        if _age(file) > _FORGOTTEN_AFTER:
            file.unlink()


class _State(BaseModel):
    failed: bool
    outcome: object


def _age(file: Path) -> float:
    return time.time() - file.stat().st_mtime


def _file(folder: str | Path, run_id: str) -> Path:
    if not re.fullmatch(r"[\w-]+", run_id):
        raise DinflowError(f"{run_id!r} is not a run id. Kubeflow Pipelines must be 2.5 or later.")
    return Path(folder, f"{run_id}.json")
