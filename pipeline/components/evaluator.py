"""The TFX component that evaluates the candidate against the model that is really live."""

from contextlib import ExitStack

import apache_beam as beam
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
from pipeline.config import Config
from pipeline.evaluation.analysis import analyse
from pipeline.evaluation.baselines import BaselineCalibration
from pipeline.evaluation.blocks import read_split
from pipeline.evaluation.extraction import Contest, ScoreByUser
from pipeline.evaluation.metrics import weights_of
from pipeline.evaluation.results import CANDIDATE, LIVE, Evaluation
from pipeline.evaluation.verdict import verdict
from pipeline.ingestion.scratch import Scratch
from pipeline.ingestion.summary import Summary
from pipeline.manifest import Manifest
from pipeline.records import TRAIN, VALIDATION
from pipeline.registry.incumbent import examine
from pipeline.registry.model_copies import seen_by_workers
from pipeline.registry.versions import Version
from pipeline.storage import write_file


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
    config, model_dir = Config.model_validate_json(settings), serving_model_dir(model.uri)
    models, data = {CANDIDATE: (model_dir, Manifest.read(model_dir))}, Summary.read(summary.uri)
    live = None
    with ExitStack() as temporaries:
        if live_dir:
            version = Version.now_at(live_dir)
            live = examine(version, config, data)
            if not live.obstacle and (manifest := version.manifest):
                folder = seen_by_workers(str(version.folder), evaluation.uri)
                models[LIVE] = temporaries.enter_context(folder), manifest
        baseline = _calibrated_baseline(examples.uri) if config.data.columns.baseline else None
        rates = {name: periods[TRAIN].rate for name, periods in data.objectives.items()}
        contest = Contest(config, examples.uri, models, rates, baseline)
        scratch = Scratch(evaluation.uri)
        temporaries.callback(scratch.clear)
        extraction = ScoreByUser(contest, scratch)
        slices, curves = analyse(beam_pipeline, extraction, contest.names, evaluation.uri)
    judged = verdict(slices, live, config.gate)
    Evaluation(
        **judged._asdict(), live_version=live.number if live else None, slices=slices, curves=curves
    ).write(evaluation.uri)
    write_file(blessing.uri, "BLESSED" if judged.blessed else "NOT_BLESSED", b"")
    blessing.set_int_custom_property("blessed", int(judged.blessed))


def _calibrated_baseline(examples_dir: str) -> BaselineCalibration:
    rows = read_split(examples_dir, VALIDATION)
    return BaselineCalibration.fitted(
        rows["baseline"].to_numpy(), rows["label"].to_numpy(), weights_of(rows)
    )
