"""The TFX component that stops a run before training, when the data is unfit or has shifted."""

import logging

from tensorflow_metadata.proto.v0 import anomalies_pb2
from tfx.dsl.component.experimental.annotations import InputArtifact, OutputArtifact, Parameter
from tfx.dsl.component.experimental.decorators import component
from tfx.types import artifact_utils
from tfx.types.standard_artifacts import ExampleAnomalies

from pipeline.components.artifacts import DataSummary
from pipeline.components.gate.drift import find_drift
from pipeline.components.gate.fitness import unfit
from pipeline.components.ingestion.summary import Summary
from pipeline.components.versions import live_version
from pipeline.config import Config
from pipeline.errors import GateRefusal
from pipeline.storage import read_file, write_file

log = logging.getLogger(__name__)
_FILE = "SchemaDiff.pb"
_Kind = anomalies_pb2.AnomalyInfo
# New ids and other list lengths are what a later split always has; these are not.
_BROKEN = {_Kind.SCHEMA_MISSING_COLUMN, _Kind.UNEXPECTED_DATA_TYPE}


@component
def DataGate(
    settings: Parameter[str],
    started: Parameter[str],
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

    changes = _broken_fields(anomalies)
    live = live_version(config)
    if live and (release := live.release):
        found = find_drift(config.gate, data, release.data)
        write_file(drift.uri, _FILE, found.anomalies.SerializeToString())
        changes += [f"Since live version {live.number}: {reason}" for reason in found.reasons]
    if changes and not config.gate.accept_changes:
        advice = "If the change is meant, run once with --accept-changes."
        raise GateRefusal("\n".join(["The data has changed too much.", *changes, advice]))


def _broken_fields(anomalies: ExampleAnomalies) -> list[str]:
    """ExampleValidator's findings, against the training split's schema."""
    found = {
        split: anomalies_pb2.Anomalies.FromString(
            read_file(f"{anomalies.uri}/Split-{split}", _FILE)
        )
        for split in artifact_utils.decode_split_names(anomalies.split_names)
    }
    return [
        f"In the {split} split, the field {name}: {reason.description}"
        for split, findings in found.items()
        for name, info in findings.anomaly_info.items()
        for reason in info.reason
        if reason.type in _BROKEN
    ]
