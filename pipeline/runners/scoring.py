"""Scores a split of the current data with a kept version."""

import logging
from pathlib import Path

import polars as pl

from pipeline.config import Config
from pipeline.config.labels import MASKED
from pipeline.errors import ConfigError, DataError
from pipeline.fields import missing_inputs
from pipeline.ingestion.reading.files import would_list
from pipeline.ingestion.summary import Summary, resized_vectors
from pipeline.manifest import Manifest
from pipeline.records import TEST, history_cut
from pipeline.registry import versions
from pipeline.runners.local import prepared
from pipeline.runners.ownership import refuse_anothers_folder

log = logging.getLogger(__name__)
# Ids such as -1 and @name are left alone: with no call or link in them, they can do nothing.
_FORMULA = r"(?s)^\s*(=|[-+@].*[(|!])"


def score_version(config: Config, split: str = "test", version: int | None = None) -> pl.DataFrame:
    """The columns user, item, time, label and score, oldest first. By default, of the live version.

    `impression` follows, if the config has that role, and with several objectives each one's
    `score/<name>` and each further `label/<name>`, which is null where it is masked. The test split
    loses the impressions that the version was trained on.
    """
    kept, manifest = usable_version(config, version)
    if split != TEST:  # whose blocks alone carry another model's histories
        config = _cut_for(manifest.config, config)
    with prepared(config, "ClickLogExampleGen", reader=kept) as steps:
        from pipeline.evaluation.requests import Caller
        from pipeline.evaluation.scoring import score_split
        from serving.saved_model import LoadedModel

        outputs = steps["ClickLogExampleGen"].outputs
        data = Summary.read(outputs["summary"])
        if kept.release and (resized := resized_vectors(manifest.config, kept.release.data, data)):
            raise DataError(f"Version {kept.number} needs {resized[0]} in the size that it had.")
        if not data.splits[split].impressions:
            raise DataError(f"The {split} split is empty. `dinflow check` shows the splits.")
        with LoadedModel(kept.folder) as model:
            caller = Caller(model, manifest.config, config)
            scores = score_split(caller, outputs["examples"], split)
    if split == TEST:
        scores = _unseen(scores, manifest.trained_until, kept.number)
    elif scores["time"].le(manifest.trained_until).any():
        log.warning(
            "Version %d has learned from this split, so its scores flatter it.", kept.number
        )
    shown = pl.col("time") + pl.col("shown_after")
    served = pl.col("^output/score/.*$").name.map(lambda name: name.removeprefix("output/"))
    further = pl.col("^label/.*$").replace(MASKED, None)
    columns = ["user", "item", shown, "label", pl.col("output/score").alias("score")]
    columns += [pl.col("^impression$"), served, further]
    return scores.select(columns).sort("time", "user", "item")


def usable_version(config: Config, number: int | None) -> tuple[versions.Version, Manifest]:
    """By default the live one. The config must give all that it needs."""
    refuse_anothers_folder(config)
    kept = (
        versions.live_version(config) if number is None else versions.find_version(config, number)
    )
    if not (kept and (manifest := kept.manifest)):
        raise ConfigError(f"{config.serving_dir} holds no pushed model. Run `dinflow run` first.")
    if missing := missing_inputs(manifest.config, config):
        raise ConfigError(f"Version {kept.number} needs {', '.join(missing)} in the config.")
    return kept, manifest


def _cut_for(model_config: Config, config: Config) -> Config:
    delay, events = history_cut(model_config, config)
    return config.changed({"data.history_delay": delay, "data.max_events": events})


def _unseen(scores: pl.DataFrame, trained_until: int, version: int) -> pl.DataFrame:
    unseen = scores.filter(pl.col("time") > trained_until)
    if unseen.is_empty():
        raise DataError(
            f"Version {version} was trained on the whole period of the test split, so its "
            "scores would flatter it. Bring later data, or change data.split."
        )
    if seen := len(scores) - len(unseen):
        log.warning("Left out %s impressions that version %d was trained on.", f"{seen:,}", version)
    return unseen


def check_destination(config: Config, file: Path) -> None:
    """Scores must replace nothing that a run reads or keeps, and must not pass for a log."""
    if file.is_dir() or not file.absolute().parent.is_dir():
        raise ConfigError(f"--output is {file}: give a file in a folder that exists.")
    for name, source in config.sources.items():
        key = config.key_of(name)
        if would_list(source.path, file):
            raise ConfigError(f"--output is {file}, which is an input: {key}. Name another.")
    kept = [Path(config.workdir, "serving"), Path(config.workdir, "pipelines"), config.file]
    if any(path and file.resolve().is_relative_to(path.resolve()) for path in kept):
        raise ConfigError(f"--output is {file}, which dinflow needs for itself. Name another.")


def write_scores(scores: pl.DataFrame, file: Path) -> None:
    as_plain_text(scores).write_csv(file)


def as_plain_text(rows: pl.DataFrame) -> pl.DataFrame:
    """An id that a spreadsheet would run as a formula gets a leading apostrophe."""
    return rows.with_columns(pl.col(pl.String).str.replace(_FORMULA, "'$0"))
