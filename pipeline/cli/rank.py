"""`dinflow rank`."""

from pathlib import Path
from typing import Annotated

import typer

from pipeline.cli.options import ConfigFile, TaskManagers, logged, with_flink
from pipeline.cli.terminal import progress_console
from pipeline.config import load_config
from pipeline.config.values import parse_moment, to_milliseconds
from pipeline.errors import ConfigError


def rank(
    config_file: ConfigFile,
    users: Annotated[Path, typer.Option(help="A file or a folder, with the user column.")],
    candidates: Annotated[
        Path, typer.Option(help="The same with the item column, and the user's if they differ.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="The CSV file to write.")],
    top: Annotated[int, typer.Option(min=1, help="How many for each user.")] = 10,
    time: Annotated[
        str | None, typer.Option(help="When they will be shown, in ISO 8601. By default, now.")
    ] = None,
    version: Annotated[
        int | None, typer.Option(help="Any kept version. By default, the live one.")
    ] = None,
    flink: TaskManagers = None,
) -> None:
    """Write user,item,rank,score: each user's best candidates."""
    config = load_config(config_file)
    try:
        moment = to_milliseconds(parse_moment(time), config.data.time_zone) if time else None
    except ValueError as error:
        raise ConfigError(f"--time is {time!r}: {error}.") from None
    with logged(config, "rank"), with_flink(config, flink) as config:
        from pipeline.ingestion.reading.files import would_list
        from pipeline.online.batch import Job, rank_users
        from pipeline.registry.versions import now
        from pipeline.runners.scoring import check_destination, usable_version

        check_destination(config, output)
        inputs = [str(each.absolute()) for each in (users, candidates)]
        if any(would_list(each, output) for each in inputs):
            raise ConfigError(f"--output is {output}, which is an input. Name another.")
        job = Job(config, usable_version(config, version)[0], moment or now(), top)
        rank_users(job, inputs[0], inputs[1], output)
    progress_console.print(f"Wrote {output}.")
