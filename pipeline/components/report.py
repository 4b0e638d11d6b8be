"""The TFX component that records a run's outcome, and writes its report."""

from typing import Any

from tfx.dsl.component.experimental.annotations import InputArtifact, OutputArtifact, Parameter
from tfx.dsl.component.experimental.decorators import component
from tfx.types.standard_artifacts import Examples, Model, ModelEvaluation, PushedModel
from tfx.utils.path_utils import serving_model_dir

from pipeline.components.artifacts import DataSummary, RunReport
from pipeline.config import Config
from pipeline.evaluation.results import Evaluation
from pipeline.registry import lineage, versions
from pipeline.registry.model_copies import on_disk
from pipeline.report.gathering import gather
from pipeline.report.outcome import Outcome, prune_reports, reports_dir
from pipeline.report.publishing import publish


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
    steps = next(iter(lineage.recent_runs(config, 1)), {})
    outcome = Outcome(
        **_fate(pushed_model, evaluated.reason, config),
        finished=versions.now(),
        seconds=lineage.seconds(steps),
        test=evaluated.overall.candidate,
        baselines=evaluated.overall.baselines,
        objectives=evaluated.objectives(config),
        ranks_only=config.data.negatives > 0,
    )

    def draw() -> str:
        # Imported here, so that a broken plotting library costs only the page.
        from pipeline.report.page import render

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
    prune_reports(config)


def _fate(pushed_model: PushedModel, reason: str, config: Config) -> dict[str, Any]:
    """The fields of an outcome that tell what became of the model."""
    read = pushed_model.get_string_custom_property
    status = next((each for each in ("pushed", "staged") if read(f"{each}_version")), None)
    if status is None:
        return {"status": "rejected", "reason": reason}
    version, held_because = int(read(f"{status}_version")), read("held_because")
    if status == "staged":
        because = f", because {held_because}" if held_because else ""
        reason += f" It is not live{because}. `dinflow promote CONFIG {version}` makes it so."
    return {
        "status": status,
        "reason": reason,
        "version": version,
        "model_dir": read(f"{status}_destination"),
        "held": bool(held_because) and not config.gate.stage,
    }
