"""Each objective, under the names that the stages know it by."""

from datetime import timedelta
from typing import NamedTuple

from pipeline.config.objectives import MAIN_LABEL, MAIN_OUTCOMES, Objective

MASKED = -1  # a label that is not to be learned: its window is open, or its period held out


class Label(NamedTuple):
    name: str
    key: str  # in records
    source: str | None = None  # its table of outcomes
    wait: timedelta = timedelta(0)
    after: str | None = None  # the key of the one that it follows

    @property
    def is_main(self) -> bool:
        return self.key == MAIN_LABEL

    @property
    def lags(self) -> bool:
        """Rows do not wait for it, so its held-out periods are earlier ones, of its own."""
        return not self.is_main and bool(self.source or self.wait)

    def split(self, held_out: str) -> str:
        """The blocks that validate or test it."""
        return f"{held_out}-{self.name}" if self.lags else held_out


def labels_of(objectives: dict[str, Objective]) -> list[Label]:
    """The main one first."""
    suffixes = {name: f"/{name}" if place else "" for place, name in enumerate(objectives)}
    labels = [
        Label(
            name=name,
            key=MAIN_LABEL + suffixes[name],
            source=MAIN_OUTCOMES + suffixes[name] if objective.events else None,
            wait=objective.wait,
            after=MAIN_LABEL + suffixes[objective.after] if objective.after else None,
        )
        for name, objective in objectives.items()
    ]
    return labels or [Label("click", MAIN_LABEL)]
