"""The TFX component that makes a blessed model live. TFX's own Pusher is not atomic."""

from tfx.dsl.component.experimental.annotations import InputArtifact, OutputArtifact, Parameter
from tfx.dsl.component.experimental.decorators import component
from tfx.types.standard_artifacts import InfraBlessing, Model, ModelEvaluation, PushedModel
from tfx.utils.path_utils import serving_model_dir

from pipeline.components import versions
from pipeline.components.artifacts import DataSummary
from pipeline.components.evaluation.results import Evaluation
from pipeline.components.ingestion.summary import Summary
from pipeline.components.model_copies import on_disk
from pipeline.config import Config
from pipeline.errors import DinflowError


@component
def Pusher(
    settings: Parameter[str],
    fingerprint: Parameter[str],
    data_fingerprint: Parameter[str],
    started: Parameter[str],
    model: InputArtifact[Model],
    summary: InputArtifact[DataSummary],
    evaluation: InputArtifact[ModelEvaluation],
    infra_blessing: InputArtifact[InfraBlessing],
    pushed_model: OutputArtifact[PushedModel],
) -> None:
    """`started` differs in every run, so that a push is never taken from the cache."""
    config, evaluated = Config.model_validate_json(settings), Evaluation.read(evaluation.uri)
    passed = evaluated.blessed and infra_blessing.get_int_custom_property("blessed")
    pushed_model.set_int_custom_property("pushed", int(passed))
    if not passed:
        return
    live = versions.live_version(config)
    if (live and live.number) != evaluated.live_version:
        raise DinflowError("The live version changed during the run. Run again to compare with it.")
    release = versions.Release(
        pushed_at=versions.now(),
        fingerprint=fingerprint,
        data_fingerprint=data_fingerprint,
        data=Summary.read(summary.uri),
        evaluation=evaluated,
    )
    with on_disk(serving_model_dir(model.uri)) as model_dir:
        version = versions.push(config, model_dir, release)
    pushed_model.set_string_custom_property("pushed_version", str(version.number))
    pushed_model.set_string_custom_property("pushed_destination", str(version.folder))
    versions.prune_versions(config)
