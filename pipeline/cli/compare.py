"""`dinflow compare`."""

from typing import TYPE_CHECKING, Annotated

import typer
from pydantic import ValidationError
from rich.table import Table

from pipeline.cli.options import AsJson, ConfigFile, figure, logged
from pipeline.cli.run import RANKS_ONLY
from pipeline.cli.terminal import result_console
from pipeline.config import load_config
from pipeline.config.loading import explain
from pipeline.errors import ConfigError

if TYPE_CHECKING:
    from pipeline.runners.comparison import Comparison


_USUAL_KINDS = ("base", "din", "dsin")


def compare(
    config_file: ConfigFile,
    kinds: Annotated[
        str | None,
        typer.Option(
            metavar="KIND,KIND",
            help="Any values of model.kind. By default base, din, dsin and the config's own.",
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Compare kinds of model with each other, and with the item click rate. Pushes nothing."""
    config = load_config(config_file)
    listed = (kinds or "").replace(",", " ").split() or [*_USUAL_KINDS, config.model.kind]
    try:
        config, configs = config.changed({"tuning": None}), {}
        for kind in listed:
            settings = config.model.settings if kind == config.model.kind else {}
            configs[kind] = config.changed({"model.kind": kind, "model.settings": settings})
    except ValidationError as error:
        raise ConfigError(f"{config_file}: {explain(error.errors()[0])}") from None
    with logged(config, "compare"):
        from pipeline.runners.local import prepared
        from pipeline.trainer.models.ranker import check_own_interest

        for each in configs.values():
            check_own_interest(each)
        with prepared(config, "Transform") as steps:
            from pipeline.runners.comparison import Bench, compare_models

            comparison = compare_models(configs, Bench(config, steps))
    if as_json:
        result_console.file.write(comparison.model_dump_json() + "\n")
        return
    print_comparison(comparison)
    if config.data.negatives:
        result_console.print(RANKS_ONLY)


def print_comparison(comparison: "Comparison") -> None:
    table = Table(
        "Model",
        "GAUC",
        f"Against {comparison.reference}",
        "RelaImpr",
        "Same moment",
        "Log loss",
        "Train",
        "Rank",
        box=None,
    )
    for row in comparison.models:
        gain = ""
        if row.gain:
            gain = str(row.gain.change) + ("\n(noise)" if row.gain.change.is_noise else "")
        table.add_row(
            row.model,
            figure(row.gauc),
            gain,
            "" if row.relaimpr is None else f"{row.relaimpr:+.1%}",
            figure(row.same_moment_gauc),
            figure(row.logloss),
            "" if row.training_seconds is None else f"{row.training_seconds:.0f} s",
            "" if row.ranking_ms is None else f"{row.ranking_ms:.1f} ms",
        )
    result_console.print(table)
    _print_objectives(comparison)
    verdict = "may be noise" if comparison.lead_is_noise else "is more than noise"
    result_console.print(
        "\nIntervals are 95%, paired over users. Rank: 200 candidates with 50 events, in process.\n"
        f"{comparison.best} leads {comparison.runner_up} by {comparison.merit_lead} in same-moment "
        f"GAUC minus log loss, which {verdict}."
    )


def _print_objectives(comparison: "Comparison") -> None:
    table = Table("Model", "Objective", "AUC", "Same moment", "Log loss", "Calibration", box=None)
    for row in comparison.models:
        for name, own in row.objectives.items():
            figures = map(figure, (own.auc, own.same_moment_gauc, own.logloss))
            table.add_row(row.model, name, *figures, figure(own.calibration, 2))
    if table.rows:
        result_console.print("", table, sep="\n")
