"""The `objectives` section: where a label comes from."""

from datetime import timedelta
from typing import Self

from pydantic import model_validator

from pipeline.config.data import Source
from pipeline.config.values import Duration, Section


class Objective(Section):
    """What the model predicts, in place of `data.columns.label`. There can be one."""

    events: Source | None = None
    """A table of outcomes, joined by `data.columns.impression`, or else by user, item and time."""
    window: Duration = timedelta(minutes=30)
    """How long after its impression an outcome counts. Until then, the impression waits."""
    column: str | None = None
    """A column of the impressions, in place of a table."""

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if (self.events is None) == (self.column is None):
            raise ValueError("set exactly one of events and column")
        return self
