"""The TFX component that records a run's outcome, and writes its report."""

from datetime import UTC, datetime
from pathlib import Path

from tfx import v1 as tfx
from tfx.dsl.component.experimental.annotations import InputArtifact, OutputArtifact, Parameter
from tfx.types.standard_artifacts import Examples, Model, ModelEvaluation, PushedModel

from pipeline.components import lineage, versions
from pipeline.components.artifacts import DataSummary, RunReport
from pipeline.components.evaluation.results import Evaluation
from pipeline.components.report.outcome import OUTCOME_FILE, Outcome, reports_dir
from pipeline.config import Config


@tfx.dsl.components.component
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
    page = reports_dir(config) / f"{datetime.now(UTC):%Y-%m-%dT%H%M%S}.html"
    [steps] = lineage.recent_runs(config, 1)
    outcome = Outcome(
        status="pushed" if pushed else "rejected",
        reason=evaluated.reason,
        version=int(pushed_model.get_string_custom_property("pushed_version")) if pushed else None,
        model_dir=pushed_model.get_string_custom_property("pushed_destination") or None,
        report=str(page),
        finished=versions.now(),
        seconds={component: step.seconds for component, step in steps.items()},
        test=evaluated.overall.candidate,
        ranks_only=config.data.negatives > 0,
    )
    page.parent.mkdir(exist_ok=True)
    for file in (Path(report.uri, OUTCOME_FILE), page.with_suffix(".json")):
        _write_whole(file, outcome.model_dump_json(indent=1))


def _write_whole(file: Path, text: str) -> None:
    partial = file.with_suffix(".partial")
    partial.write_text(text, "utf-8")
    partial.replace(file)
