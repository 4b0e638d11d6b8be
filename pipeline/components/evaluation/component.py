"""The TFX component that evaluates the candidate against the model that is really live."""

from contextlib import ExitStack
from pathlib import Path

import apache_beam as beam
import tensorflow as tf
from tfx.dsl.component.experimental.annotations import (
    BeamComponentParameter,
    InputArtifact,
    OutputArtifact,
    Parameter,
)
from tfx.dsl.component.experimental.decorators import component
from tfx.types.standard_artifacts import Examples, Model, ModelBlessing, ModelEvaluation
from tfx.utils.path_utils import serving_model_dir

from pipeline.components.artifacts import DataSummary
from pipeline.components.evaluation.analysis import analyse
from pipeline.components.evaluation.extraction import ScoreByUser
from pipeline.components.evaluation.ranking_metrics import CANDIDATE, LIVE
from pipeline.components.evaluation.results import Evaluation, verdict
from pipeline.components.ingestion.summary import Summary
from pipeline.components.model_copies import seen_by_workers
from pipeline.components.versions import missing_inputs
from pipeline.config import Config
from pipeline.manifest import Manifest
from pipeline.records import TEST
from pipeline.storage import write_file
from serving.saved_model import LoadedModel


@component(use_beam=True)
def Evaluator(
    settings: Parameter[str],
    live_dir: Parameter[str],
    fingerprint: Parameter[str],
    examples: InputArtifact[Examples],
    summary: InputArtifact[DataSummary],
    model: InputArtifact[Model],
    evaluation: OutputArtifact[ModelEvaluation],
    blessing: OutputArtifact[ModelBlessing],
    beam_pipeline: BeamComponentParameter[beam.Pipeline] = None,
) -> None:
    """`live_dir` is empty when no model is live."""
    config = Config.model_validate_json(settings)
    model_dirs, trained_until = {CANDIDATE: serving_model_dir(model.uri)}, None
    obstacle = _obstacle(config, live_dir) if live_dir else None
    impressions = Summary.read(summary.uri).splits[TEST].impressions
    with ExitStack() as copies:
        if live_dir and not obstacle:
            model_dirs[LIVE] = copies.enter_context(seen_by_workers(live_dir, evaluation.uri))
            trained_until = Manifest.read(live_dir).trained_until
        extraction = ScoreByUser(config, examples.uri, impressions, model_dirs, trained_until)
        slices, curves = analyse(beam_pipeline, extraction, list(model_dirs), evaluation.uri)
    version = int(Path(live_dir).name) if live_dir else None
    blessed, reason = verdict(
        slices, version, obstacle, config.gate.tolerance, config.gate.accept_changes
    )
    Evaluation(
        blessed=blessed, reason=reason, live_version=version, slices=slices, curves=curves
    ).write(evaluation.uri)
    write_file(blessing.uri, "BLESSED" if blessed else "NOT_BLESSED", b"")
    blessing.set_int_custom_property("blessed", int(blessed))


def _obstacle(config: Config, live_dir: str) -> str | None:
    """Why the live model cannot score this run's blocks, if it cannot."""
    try:
        live = Manifest.read(live_dir)
        LoadedModel(live_dir).close()
    except (OSError, ValueError, RuntimeError, tf.errors.OpError):
        return "it does not load, or dinflow did not push it (`dinflow rollback` retires it)"
    if missing := missing_inputs(live.config, config):
        return f"it needs {', '.join(missing)}, which the config no longer gives"
    return None
