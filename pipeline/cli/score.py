"""`dinflow score`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from pipeline.cli.options import ConfigFile, logged
from pipeline.cli.run import RANKS_ONLY
from pipeline.cli.terminal import progress_console
from pipeline.config import load_config


class SplitName(StrEnum):
    train = "train"
    validation = "validation"
    test = "test"


def score(
    config_file: ConfigFile,
    output: Annotated[Path, typer.Option("--output", "-o", help="The CSV file to write.")],
    split: Annotated[SplitName, typer.Option(help="Which impressions to score.")] = SplitName.test,
    version: Annotated[
        int | None, typer.Option(help="Any kept version. By default, the live one.")
    ] = None,
) -> None:
    """Write user,item,time,label,score for a split, and each objective if there are several."""
    config = load_config(config_file)
    with logged(config, "score"):
        from pipeline.runners.scoring import check_destination, score_version, write_scores

        check_destination(config, output)
        scores = score_version(config, split.value, version)
        write_scores(scores, output)
    progress_console.print(f"Wrote {len(scores):,} scores to {output}.")
    if config.data.negatives:
        progress_console.print(RANKS_ONLY)
