"""Sections about running the pipeline: the gates, retention and Beam."""

from pydantic import Field

from pipeline.config.values import Section


class Gate(Section):
    """What data and models must pass."""

    tolerance: float = Field(0.005, ge=0, le=1)
    """How far the candidate's GAUC may fall below the live model's."""
    slices: list[str] = []
    """Categorical features to report metrics by."""
    min_join_share: float = Field(0.5, ge=0, le=1)
    """The share of impressions that must find their row in the item and the user table."""
    max_volume_change: float = Field(3.0, gt=1)
    """The factor by which the number of impressions may differ from the live model's run."""
    max_click_rate_change: float = Field(0.5, gt=0)
    """The relative change allowed in the test split's click rate."""
    max_share_change: float = Field(0.3, gt=0, le=1)
    """The rise allowed in the test split's share of unknown ids, or of a column's empty values."""
    accept_changes: bool = False
    """Passes shifted data, and replaces a live model that cannot be compared."""


class Retention(Section):
    """What is kept on disk."""

    versions: int = Field(5, ge=2)
    """Pushed versions: the live one and those before it."""
    runs: int = Field(3, ge=1)
    """Runs whose intermediate artifacts are kept for reuse."""


class Beam(Section):
    """Where ingestion, statistics, Transform and evaluation run."""

    args: list[str] = []
    """Beam pipeline options, such as `--runner=FlinkRunner`. By default Beam runs in process."""
