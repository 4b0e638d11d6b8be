"""The record of its training that each exported model carries."""

from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel

from pipeline.config import Config
from pipeline.slots import SlotEffects
from pipeline.storage import read_file
from serving.versions import EXTRAS

MANIFEST_FILE = f"{EXTRAS}/training.json"


class Check(BaseModel):
    """The model on the validation split, at one point of training."""

    epoch: float
    seconds: float
    train_loss: float | None  # None if nothing was new to a warm start
    logloss: float
    auc: float
    gauc: float | None
    same_moment_gauc: float | None = None
    objectives: dict[str, float] = {}  # the log loss of each besides the main one

    @property
    def merit(self) -> float:
        """What tuning maximises. The gate excuses a fall in neither part."""
        ranking = self.same_moment_gauc or self.gauc or self.auc
        return ranking - self.logloss - sum(self.objectives.values())

    def __str__(self) -> str:
        gauc, same_moment = (
            "undefined" if value is None else f"{value:.4f}"
            for value in (self.gauc, self.same_moment_gauc)
        )
        further = "".join(f", {name} {loss:.4f}" for name, loss in self.objectives.items())
        return (
            f"epoch {self.epoch:g}: validation GAUC {gauc}, same-moment {same_moment}, "
            f"log loss {self.logloss:.4f}{further}"
        )


class Importance(BaseModel):
    """How far validation log loss rises when one input is shuffled, with its standard error."""

    input: str
    rise: float
    error: float


class Manifest(BaseModel):
    format: int = 2
    config: Config  # with the tuned settings applied
    tuned: dict[str, Any] = {}
    start: str  # warm or cold, and why
    trained_until: int  # the time of the last impression that it has learned from
    checks: list[Check]
    best: Check
    importances: list[Importance] = []
    code: str = ""  # the fingerprint of the Trainer's
    fingerprint: str = ""  # of the data, the settings and all the code
    lagging_until: dict[str, int] = {}  # `trained_until`, for each objective that lags
    slots: SlotEffects | None = None

    @classmethod
    def read(cls, model_dir: str | Path) -> Self:
        return cls.model_validate_json(read_file(model_dir, MANIFEST_FILE))

    def write(self, model_dir: str | Path) -> None:
        Path(model_dir, MANIFEST_FILE).write_text(self.model_dump_json(indent=1), "utf-8")
