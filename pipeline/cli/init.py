"""`dinflow init`."""

from pathlib import Path
from typing import Annotated

import typer

from pipeline.cli.terminal import framework_logs, progress_console, result_console
from pipeline.config import load_config
from pipeline.errors import ConfigError, DataError

Table = Annotated[str | None, typer.Option(metavar="FILE", help="A file, a folder or a glob.")]
Column = Annotated[str | None, typer.Option(metavar="NAME", help="Replaces the guess.")]


def init(
    log: Annotated[
        str,
        typer.Argument(metavar="LOG", help="The log, or a folder that holds it and its tables."),
    ],
    items: Table = None,
    users: Table = None,
    behaviors: Table = None,
    outcomes: Table = None,
    header: Annotated[
        str | None, typer.Option(metavar="A,B,C", help="The columns of a log with no header.")
    ] = None,
    preset: Annotated[
        str | None,
        typer.Option(help="alimama, amazon, amazon-2014, kuairand, movielens or taobao."),
    ] = None,
    user_column: Column = None,
    item_column: Column = None,
    time_column: Column = None,
    label_column: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Replaces the guess; `none` for a log of positives."),
    ] = None,
    output: Annotated[Path, typer.Option("--output", "-o", help="The config to write.")] = Path(
        "dinflow.yaml"
    ),
    force: Annotated[bool, typer.Option("--force", help="Replace an existing config.")] = False,
) -> None:
    """Write a commented config from the log's columns, or from a preset."""
    flags = {"user": user_column, "item": item_column, "time": time_column, "label": label_column}
    overrides = {role: column for role, column in flags.items() if column}
    tables = {"behaviors": behaviors, "outcomes": outcomes, "items": items, "users": users}
    if output.exists() and not force:
        raise ConfigError(
            f"{output} exists. Name another file with -o, or replace it with --force."
        )
    if preset and (overrides or header or any(tables.values())):
        raise ConfigError("--preset names its own files and columns; edit the config afterwards.")

    with framework_logs(None):  # Beam's file systems warn as they load
        from pipeline.ingestion.probe import probe
        from pipeline.onboarding.naming import with_own_name
        from pipeline.onboarding.presets import preset_config
        from pipeline.onboarding.proposal import propose_config

    if preset:
        proposal = preset_config(preset, log, output)
    else:
        names = header.split(",") if header else None
        proposal = propose_config(log, tables, output, overrides, names)
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        output.write_text(proposal.text, encoding="utf-8")
        output.write_text(with_own_name(proposal.text, output), encoding="utf-8")
    except OSError as error:
        raise ConfigError(f"Cannot write {output}: {error.strerror}.") from None
    for note in proposal.notes:
        progress_console.print(note, style="yellow")
    try:
        probe(load_config(output))
    except DataError as error:
        raise DataError(f"Wrote {output}, which needs an edit. {error}") from None
    result_console.print(f"Wrote {output}. Look it over, then: dinflow run {output}")
