"""The `objectives` section: what the model predicts, and where each label comes from."""

from datetime import timedelta
from typing import Annotated, Self

from pydantic import Field, model_validator

from pipeline.config.data import Source
from pipeline.config.values import Duration, Section

MAX_OBJECTIVES = 8
MAIN_LABEL, MAIN_OUTCOMES = "label", "outcomes"  # the others' are `label/<name>` and so on
ObjectiveName = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_-]*$", max_length=40)]
_USUAL_WINDOW = timedelta(minutes=30)


class Objective(Section):
    """One thing to predict, in place of `data.columns.label`. The first is the main one."""

    events: Source | None = None
    """A table of outcomes, joined by `data.columns.impression`, or else by user, item and time."""
    column: str | None = None
    """A column of the impressions, in place of a table."""
    window: Duration | None = None
    """How long after its impression an outcome counts. By default 30m, or 0 for a column."""
    after: str | None = None
    """An earlier objective that this one can only follow, as a purchase follows a click."""
    weight: float = 1.0
    """Its probability's factor in `score`, where there are several. It may be negative."""

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if (self.events is None) == (self.column is None):
            raise ValueError("set exactly one of events and column")
        return self

    @property
    def wait(self) -> timedelta:
        """Until its label can no longer change."""
        if self.window is None:
            return _USUAL_WINDOW if self.events else timedelta(0)
        return self.window


def is_outcomes(source: str) -> bool:
    return source.startswith(MAIN_OUTCOMES)
