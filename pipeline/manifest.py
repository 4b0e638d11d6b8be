"""The record of its training that each exported model carries."""

from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel

from pipeline.config import Config
from pipeline.storage import read_file
from serving.versions import EXTRAS


class Check(BaseModel):
    """The model on the validation split, at one point of training."""

    epoch: float
    seconds: float
    train_loss: float
    logloss: float
    auc: float
    gauc: float | None

    @property
    def merit(self) -> float:
        """What early stopping and tuning maximise. Log loss steadies the noisier GAUC."""
        return (self.gauc or self.auc) - self.logloss

    def __str__(self) -> str:
        gauc = f"{self.gauc:.4f}" if self.gauc is not None else "undefined"
        return f"epoch {self.epoch:g}: validation GAUC {gauc}, log loss {self.logloss:.4f}"


class Manifest(BaseModel):
    format: int = 1
    config: Config  # with the tuned settings applied
    tuned: dict[str, Any] = {}
    start: str  # warm or cold, and why
    trained_until: int  # the time of the last training impression
    checks: list[Check]
    best: Check

    @classmethod
    def read(cls, model_dir: str | Path) -> Self:
        return cls.model_validate_json(read_file(model_dir, f"{EXTRAS}/training.json"))

    def write(self, model_dir: str | Path) -> None:
        Path(model_dir, EXTRAS, "training.json").write_text(self.model_dump_json(indent=1), "utf-8")
