"""`dinflow score`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from pipeline.cli.options import ConfigFile, logged
from pipeline.cli.run import RANKS_ONLY
from pipeline.cli.terminal import progress_console
from pipeline.config import load_config
from pipeline.errors import ConfigError


class SplitName(StrEnum):
    train = "train"
    validation = "validation"
    test = "test"


def score(
    config_file: ConfigFile,
    output: Annotated[Path, typer.Option("--output", "-o", help="The CSV file to write.")],
    split: Annotated[SplitName, typer.Option(help="Which impressions to score.")] = SplitName.test,
) -> None:
    """Write user,item,time,label,score for a split, from the live model."""
    config = load_config(config_file)
    if output.is_dir() or not output.absolute().parent.is_dir():
        raise ConfigError(f"--output is {output}: give a file in a folder that exists.")
    if str(output.resolve()) in [str(Path(s.path).resolve()) for s in config.data.sources.values()]:
        raise ConfigError(f"--output is {output}, which is an input of the config. Name another.")
    with logged(config, "score"):
        from pipeline.runners.scoring import score_live, write_scores

        scores = score_live(config, split.value)
        write_scores(scores, output)
    progress_console.print(f"Wrote {len(scores):,} scores to {output}.")
    if config.data.negatives:
        progress_console.print(RANKS_ONLY)
