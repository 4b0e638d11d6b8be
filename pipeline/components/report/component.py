"""The TFX component that records a run's outcome, and writes its report."""

from tfx.dsl.component.experimental.annotations import InputArtifact, OutputArtifact, Parameter
from tfx.dsl.component.experimental.decorators import component
from tfx.types.standard_artifacts import Examples, Model, ModelEvaluation, PushedModel
from tfx.utils.path_utils import serving_model_dir

from pipeline.components import lineage, versions
from pipeline.components.artifacts import DataSummary, RunReport
from pipeline.components.evaluation.results import Evaluation
from pipeline.components.model_copies import on_disk
from pipeline.components.report.gathering import gather
from pipeline.components.report.outcome import Outcome, reports_dir
from pipeline.components.report.publishing import publish
from pipeline.config import Config


@component
def Report(
    settings: Parameter[str],
    examples: InputArtifact[Examples],
    summary: InputArtifact[DataSummary],
    model: InputArtifact[Model],
    evaluation: InputArtifact[ModelEvaluation],
    pushed_model: InputArtifact[PushedModel],
    report: OutputArtifact[RunReport],
) -> None:
    config, evaluated = Config.model_validate_json(settings), Evaluation.read(evaluation.uri)
    pushed = pushed_model.get_int_custom_property("pushed")
    steps = next(iter(lineage.recent_runs(config, 1)), {})
    outcome = Outcome(
        status="pushed" if pushed else "rejected",
        reason=evaluated.reason,
        version=int(pushed_model.get_string_custom_property("pushed_version")) if pushed else None,
        model_dir=pushed_model.get_string_custom_property("pushed_destination") or None,
        finished=versions.now(),
        seconds=lineage.seconds(steps),
        test=evaluated.overall.candidate,
        ranks_only=config.data.negatives > 0,
    )

    def draw() -> str:
        # Imported here, so that a broken plotting library costs only the page.
        from pipeline.components.report.page import render

        with on_disk(serving_model_dir(model.uri)) as model_dir:
            contents = gather(
                config,
                outcome,
                evaluated,
                model_dir=str(model_dir),
                examples_dir=examples.uri,
                summary_dir=summary.uri,
                reused=[component for component, step in steps.items() if step.cached],
            )
        return render(contents)

    publish(outcome, draw, reports_dir(config), report.uri)
