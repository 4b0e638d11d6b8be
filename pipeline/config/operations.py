"""Sections about running the pipeline: the gates, retention and Beam."""

from typing import Annotated

from pydantic import Field

from pipeline.config.values import Section


class Gate(Section):
    """What data and models must pass."""

    tolerance: float = Field(0.005, ge=0, le=1)
    """How far GAUC and same-moment GAUC may fall below the live model's."""
    logloss_tolerance: float | None = Field(None, ge=0)
    """The share by which log loss may rise. By default twice `tolerance`, so 1%."""
    calibration_tolerance: float = Field(0.1, ge=0)
    """The share by which calibration may be further from 1 than the live model's."""
    tolerances: dict[str, Annotated[float, Field(ge=0, le=1)]] = {}
    """By name, another `tolerance` for an objective besides the main one."""
    beat_baseline: bool = False
    """Refuses a model that is clearly worse than the score in `data.columns.baseline`."""
    slices: list[str] = []
    """Features, or other columns of the log and its tables, to report metrics by."""
    min_join_share: float = Field(0.5, ge=0, le=1)
    """The share of rows that must find their item and user in the tables, or their impression."""
    max_volume_change: float = Field(3.0, gt=1)
    """The factor by which the impressions of the log, or of a day, may differ from before."""
    max_click_rate_change: float = Field(0.5, gt=0)
    """The relative change allowed in the click rate, and 0.3 of it beyond a week of days' range."""
    max_share_change: float = Field(0.3, gt=0, le=1)
    """The rise allowed in the share of unknown ids or empty values, and a column's divergence."""
    accept_changes: bool = False
    """Passes shifted data and refused days, and replaces a live model that cannot be compared."""
    stage: bool = False
    """Keeps each new version out of service, until `dinflow promote`."""


class Retention(Section):
    """What is kept on disk."""

    versions: int = Field(5, ge=2)
    """Pushed versions: the live one and those before it. As many staged ones are kept."""
    runs: int = Field(3, ge=1)
    """Runs whose intermediate artifacts are kept for reuse."""
    reports: int = Field(30, ge=1)
    """Runs whose report pages are kept, besides those of kept versions."""


class Beam(Section):
    """Where ingestion and evaluation run."""

    args: list[str] = []
    """Beam pipeline options, such as `--runner=FlinkRunner`. By default Beam runs in process."""
