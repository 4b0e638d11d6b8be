"""The TFX component that stops a run before training, when the data is unfit or has shifted."""

import logging
from collections.abc import Iterator

from tensorflow_metadata.proto.v0 import anomalies_pb2
from tfx.dsl.component.experimental.annotations import InputArtifact, Parameter
from tfx.dsl.component.experimental.decorators import component
from tfx.types.standard_artifacts import ExampleAnomalies, ExampleStatistics

from pipeline.components.artifacts import DataSummary
from pipeline.config import Config
from pipeline.evaluation.data_gate.columns import column_drift, lost_columns
from pipeline.evaluation.data_gate.decision import decide
from pipeline.evaluation.data_gate.drift import Finding, count_drift
from pipeline.evaluation.data_gate.fitness import require_fitness
from pipeline.evaluation.data_gate.statistics import Statistics, read_periods
from pipeline.ingestion.summary import Summary
from pipeline.records import TEST, VALIDATION
from pipeline.registry.versions import live_version
from pipeline.storage import read_file

log = logging.getLogger(__name__)


@component
def DataGate(
    settings: Parameter[str],
    started: Parameter[str],
    may_push: Parameter[int],
    summary: InputArtifact[DataSummary],
    statistics: InputArtifact[ExampleStatistics],
    anomalies: InputArtifact[ExampleAnomalies],
) -> None:
    """`started` differs in every run, so that the gate is never taken from the cache."""
    config, data = Config.model_validate_json(settings), Summary.read(summary.uri)
    for note in data.notes:
        log.warning("  %s", note)
    if not may_push:  # then data that differs from the live model's is no danger
        require_fitness(config, data)
        return
    has_every_split = all(split.impressions for split in data.splits.values())
    findings = find_changes(config, data, statistics.uri, anomalies.uri) if has_every_split else []
    decide(config, data, list(findings))


def find_changes(
    config: Config, data: Summary, statistics_dir: str, anomalies_dir: str
) -> Iterator[Finding]:
    periods, live = read_periods(statistics_dir), live_version(config)
    if live and (release := live.release):
        kept = Statistics.FromString(stored) if (stored := live.statistics) else None
        yield from count_drift(config.gate, data, release.data)
        yield from column_drift(config, periods, data, kept, release.data)
    for split in (VALIDATION, TEST):
        found = read_file(f"{anomalies_dir}/Split-{split}", "SchemaDiff.pb")
        yield from lost_columns(config, anomalies_pb2.Anomalies.FromString(found), split, periods)
