"""Scores a split of the current data with the live model."""

from pathlib import Path

import polars as pl

from pipeline.components import versions
from pipeline.components.ingestion.summary import Summary
from pipeline.config import Config
from pipeline.errors import ConfigError, DataError
from pipeline.runners.local import prepared

# Ids such as -1 and @name are left alone: with no call or link in them, they can do nothing.
_FORMULA = r"(?s)^\s*(=|[-+@].*[(|!])"


def score_live(config: Config, split: str = "test") -> pl.DataFrame:
    """The columns user, item, time, label and score, oldest first."""
    live = versions.live_version(config)
    if not (live and (manifest := live.manifest)):
        raise ConfigError(f"{config.serving_dir} holds no pushed model. Run `dinflow run` first.")
    if missing := versions.missing_inputs(manifest.config, config):
        raise ConfigError(f"Live version {live.number} needs {', '.join(missing)} in the config.")
    # Blocks are cut as the live model cuts histories.
    cut = manifest.config.data.model_dump(mode="json", include={"history_delay", "max_events"})
    config = config.changed({f"data.{key}": value for key, value in cut.items()})
    with prepared(config, "ClickLogExampleGen") as steps:
        from pipeline.components.evaluation.scoring import score_split
        from serving.saved_model import LoadedModel

        outputs = steps["ClickLogExampleGen"].outputs
        if not Summary.read(outputs["summary"]).splits[split].impressions:
            raise DataError(f"The {split} split is empty. `dinflow check` shows the splits.")
        with LoadedModel(live.folder) as model:
            return score_split(model, outputs["examples"], split).sort("time", "user", "item")


def write_scores(scores: pl.DataFrame, file: Path) -> None:
    """An id that a spreadsheet would run as a formula gets a leading apostrophe."""
    scores.with_columns(pl.col("user", "item").str.replace(_FORMULA, "'$0")).write_csv(file)
