"""The kinds of artifact that TFX lacks."""

from tfx.types import Artifact


class DataSummary(Artifact):
    """What ingestion understood, and the rows that it set aside."""

    TYPE_NAME = "pipeline.components.artifacts.DataSummary"


class RunReport(Artifact):
    """A run's outcome, as JSON and as a page."""

    TYPE_NAME = "pipeline.components.artifacts.RunReport"
