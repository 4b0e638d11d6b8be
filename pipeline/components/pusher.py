"""The TFX component that pushes or stages a blessed model. TFX's own Pusher is not atomic."""

from tfx.dsl.component.experimental.annotations import InputArtifact, OutputArtifact, Parameter
from tfx.dsl.component.experimental.decorators import component
from tfx.types.standard_artifacts import (
    ExampleStatistics,
    InfraBlessing,
    Model,
    ModelEvaluation,
    PushedModel,
)
from tfx.utils.path_utils import serving_model_dir

from pipeline.components.artifacts import DataSummary
from pipeline.config import Config
from pipeline.evaluation.data_gate.statistics import read_periods
from pipeline.evaluation.results import Evaluation
from pipeline.ingestion.summary import Summary
from pipeline.registry import releases, versions
from pipeline.registry.model_copies import on_disk


@component
def Pusher(
    settings: Parameter[str],
    fingerprint: Parameter[str],
    data_fingerprint: Parameter[str],
    started: Parameter[str],
    model: InputArtifact[Model],
    summary: InputArtifact[DataSummary],
    statistics: InputArtifact[ExampleStatistics],
    evaluation: InputArtifact[ModelEvaluation],
    infra_blessing: InputArtifact[InfraBlessing],
    pushed_model: OutputArtifact[PushedModel],
) -> None:
    """`started` differs in every run, so that a push is never taken from the cache."""
    config, evaluated = Config.model_validate_json(settings), Evaluation.read(evaluation.uri)
    passed = evaluated.blessed and infra_blessing.get_int_custom_property("blessed")
    pushed_model.set_int_custom_property("pushed", 0)
    if not passed:
        return
    release = versions.Release(
        pushed_at=versions.now(),
        fingerprint=fingerprint,
        data_fingerprint=data_fingerprint,
        data=Summary.read(summary.uri),
        evaluation=evaluated,
    )
    periods = read_periods(statistics.uri).SerializeToString()
    with on_disk(serving_model_dir(model.uri)) as model_dir:
        version, held_because = releases.push(config, model_dir, release, periods)
    pushed_model.set_int_custom_property("pushed", int(version.state == "servable"))
    outcome = "pushed" if version.state == "servable" else "staged"
    pushed_model.set_string_custom_property(f"{outcome}_version", str(version.number))
    pushed_model.set_string_custom_property(f"{outcome}_destination", str(version.folder))
    pushed_model.set_string_custom_property("held_because", held_because or "")
    releases.prune_versions(config)
