"""Everything that a report shows, as plain data: gathered once, and rendered with no pipeline."""

from pydantic import BaseModel

from pipeline.config import Config
from pipeline.evaluation.results import Evaluation
from pipeline.ingestion.summary import Summary
from pipeline.manifest import Manifest
from pipeline.report.outcome import Outcome


class Event(BaseModel):
    name: str  # the raw item id or, where behaviours have none, the event's features
    detail: str = ""  # the item's first history feature
    kind: str = ""


class Candidate(BaseModel):
    item: str
    detail: str = ""
    clicked: bool
    score: float


class Attended(BaseModel):
    """One event (base, DIN) or one session (DSIN), with a weight for each candidate."""

    age: int  # milliseconds from its newest event to the impression
    events: list[Event]  # oldest first
    weights: list[float]
    evolved_weights: list[float] = []  # of the session's Bi-LSTM state, if the model has one


class ExplainedHistory(BaseModel):
    """It names neither the user nor the time, since reports get passed around."""

    candidates: list[Candidate]
    attended: list[Attended]  # newest first

    def heaviest(self, count: int) -> list[Attended]:
        """Still newest first. Among equal weights the newest are kept."""
        by_weight = sorted(self.attended, key=lambda each: -max(map(abs, each.weights)))
        return sorted(by_weight[:count], key=lambda each: each.age)

    @property
    def has_sessions(self) -> bool:
        return any(len(each.events) > 1 for each in self.attended)

    @property
    def weight_range(self) -> tuple[float, float]:
        """Includes zero, where bars start."""
        weights = [w for each in self.attended for w in (*each.weights, *each.evolved_weights)]
        return min([0, *weights]), max([0, *weights])


class Contents(BaseModel):
    config: Config
    outcome: Outcome
    evaluation: Evaluation
    training: Manifest
    data: Summary
    histories: list[ExplainedHistory] | None  # None when the model could not explain them
    reused: list[str]  # components whose output came from TFX's cache
    earlier: list[Outcome]  # oldest first
