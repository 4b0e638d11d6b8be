"""`dinflow run`."""

from typing import TYPE_CHECKING, Annotated

import typer

from pipeline.cli.options import (
    AsJson,
    ConfigFile,
    TaskManagers,
    figure,
    logged,
    print_json,
    with_flink,
)
from pipeline.cli.terminal import progress_console, result_console
from pipeline.config import load_config
from pipeline.errors import GateRefusal

if TYPE_CHECKING:
    from pipeline.report.outcome import Outcome

RANKS_ONLY = "Negatives were sampled, so scores are ranks, not click probabilities."


def run(
    config_file: ConfigFile,
    as_json: AsJson = False,
    accept_changes: Annotated[
        bool,
        typer.Option(
            "--accept-changes",
            help="Pass shifted data and refused days, and replace a live model that cannot be "
            "compared.",
        ),
    ] = False,
    stage: Annotated[
        bool, typer.Option("--stage", help="Keep the new version out of service, until `promote`.")
    ] = False,
    flink: TaskManagers = None,
) -> None:
    """Run the pipeline: prepare, train, evaluate, and push if the gates agree."""
    config = load_config(config_file)
    if accept_changes:
        config = config.changed({"gate.accept_changes": True})
    if stage:
        config = config.changed({"gate.stage": True})
    with logged(config, "run"), with_flink(config, flink) as config:
        from pipeline.registry.versions import now
        from pipeline.report.outcome import Outcome
        from pipeline.runners import local

        try:
            outcome = local.run(config)
        except GateRefusal as refusal:
            outcome = Outcome(
                status="rejected", reason=str(refusal), report=refusal.report, finished=now()
            )
    if as_json:
        print_json(outcome.model_dump())
    else:
        print_outcome(outcome)
    if outcome.status == "rejected":
        progress_console.print(f"Nothing was pushed. {outcome.reason}", style="red")
    elif outcome.held and as_json:
        progress_console.print(f"{outcome.headline}. {outcome.reason}", style="yellow")
    if outcome.needs_attention:
        raise typer.Exit(GateRefusal.exit_status)


def print_outcome(outcome: "Outcome") -> None:
    if outcome.status != "rejected":
        style = {"pushed": "green", "staged": "yellow"}.get(outcome.status)
        result_console.print(f"\n{outcome.headline}. {outcome.reason}", style=style)
    if test := outcome.test:
        result_console.print(
            f"Test: {test.impressions:,} impressions, GAUC {figure(test.gauc)} "
            f"(covering {test.gauc_coverage:.0%}), same-moment {figure(test.same_moment_gauc)}, "
            f"AUC {figure(test.auc)}, "
            f"log loss {figure(test.logloss)}, calibration {figure(test.calibration, 2)}"
        )
    for name, own in list(outcome.objectives.items())[1:]:
        result_console.print(
            f"  {name}: same-moment {figure(own.same_moment_gauc)}, AUC {figure(own.auc)}, "
            f"log loss {figure(own.logloss)}, calibration {figure(own.calibration, 2)}"
        )
    if outcome.ranks_only:
        result_console.print(RANKS_ONLY)
    for name, path in (("Model", outcome.model_dir), ("Report", outcome.report)):
        if path:
            result_console.print(f"{name}: {path}")
