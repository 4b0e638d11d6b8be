"""The TFX component that stops a run before training, when the data is unfit or has shifted."""

import logging
from pathlib import Path

from tensorflow_metadata.proto.v0 import anomalies_pb2
from tfx import v1 as tfx
from tfx.dsl.component.experimental.annotations import InputArtifact, OutputArtifact, Parameter
from tfx.types.standard_artifacts import ExampleAnomalies

from pipeline.components.artifacts import DataSummary
from pipeline.components.gate.drift import find_drift
from pipeline.components.gate.fitness import unfit
from pipeline.components.ingestion.summary import Summary
from pipeline.components.versions import live_version
from pipeline.config import Config
from pipeline.errors import GateRefusal

log = logging.getLogger(__name__)
_Kind = anomalies_pb2.AnomalyInfo
# New ids and other list lengths are what a later split always has; these are not.
_BROKEN = {_Kind.SCHEMA_MISSING_COLUMN, _Kind.UNEXPECTED_DATA_TYPE}


@tfx.dsl.components.component
def DataGate(
    settings: Parameter[str],
    started: Parameter[int],
    summary: InputArtifact[DataSummary],
    anomalies: InputArtifact[ExampleAnomalies],
    drift: OutputArtifact[ExampleAnomalies],
) -> None:
    """`started` differs in every run, so that the gate is never taken from the cache."""
    config, data = Config.model_validate_json(settings), Summary.read(summary.uri)
    for note in data.notes:
        log.warning("  %s", note)
    if reasons := list(unfit(config, data)):
        raise GateRefusal("\n".join(["The data is not fit to train on.", *reasons]))

    changes = _broken_fields(Path(anomalies.uri))
    live = live_version(config)
    if live and (release := live.release):
        found = find_drift(config.gate, data, release.data)
        Path(drift.uri, "SchemaDiff.pb").write_bytes(found.anomalies.SerializeToString())
        changes += [f"Since live version {live.number}: {reason}" for reason in found.reasons]
    if changes and not config.gate.accept_changes:
        advice = "If the change is meant, run once with --accept-changes."
        raise GateRefusal("\n".join(["The data has changed too much.", *changes, advice]))


def _broken_fields(folder: Path) -> list[str]:
    """ExampleValidator's findings in the later splits, against the training split's schema."""
    return [
        f"In {file.parent.name}, the field {name}: {reason.description}"
        for file in sorted(folder.glob("Split-*/SchemaDiff.pb"))
        for name, info in anomalies_pb2.Anomalies.FromString(file.read_bytes()).anomaly_info.items()
        for reason in info.reason
        if reason.type in _BROKEN
    ]
