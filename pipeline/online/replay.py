"""`dinflow replay`: scores the service's log again, from the histories that training would have."""

from collections.abc import Iterator
from contextlib import ExitStack

import numpy as np
import polars as pl
from pydantic import BaseModel

from pipeline.config import Config
from pipeline.ingestion.served.journal import logged_days
from pipeline.records import BLOCK_SPLITS, DAY
from pipeline.registry import versions
from pipeline.runners.local import prepared
from pipeline.runners.scoring import usable_version

TOLERANCE = 1e-5
_LISTED = 10


class Difference(BaseModel):
    request: str
    item: str
    time: int
    version: int
    served: float
    offline: float


class Replay(BaseModel):
    compared: int
    differing: int
    largest: list[Difference]
    left_out: dict[str, int]  # by reason


def replay(config: Config, days: int) -> Replay:
    """Of the impressions of the log's last `days` times 24 hours."""
    log = logged_days(config)
    shown = pl.concat(log.impressions(day) for day in log.days[-1 - days :])
    shown = shown.filter(pl.col("time") > pl.max("time") - days * DAY)
    kept = [version.number for version in versions.all_versions(config)]
    left_out = {}
    for reason, is_unfit in (
        ("their version is no longer kept", ~pl.col("version").is_in(kept)),
        ("the caller described the item", pl.col("described")),
    ):
        left_out[reason], shown = len(shown.filter(is_unfit)), shown.filter(~is_unfit)
    served = shown.select("user", "item", "time", "request", "version", served="score")
    with prepared(config, "ClickLogExampleGen") as steps:
        examples_dir = steps["ClickLogExampleGen"].outputs["examples"]
        none = served.clear().with_columns(offline=pl.lit(None, pl.Float64))
        both = pl.concat([none, *_scored_again(config, examples_dir, served)])
    left_out["logged out, waiting for their label, or set aside"] = len(served) - len(both)
    gap = (pl.col("served") - pl.col("offline")).abs()
    differing = both.filter(gap > TOLERANCE * pl.col("served").abs().clip(1)).sort(-gap)
    return Replay(
        compared=len(both),
        differing=len(differing),
        largest=[Difference(**row) for row in differing.head(_LISTED).to_dicts()],
        left_out={reason: count for reason, count in left_out.items() if count},
    )


def _scored_again(
    config: Config, examples_dir: str, served: pl.DataFrame
) -> Iterator[pl.DataFrame]:
    from pipeline.evaluation.blocks import split_blocks
    from pipeline.evaluation.requests import Caller, Questions
    from serving.saved_model import LoadedModel

    with ExitStack() as models:
        callers = {}
        for number in served["version"].unique():
            version, manifest = usable_version(config, number)
            model = models.enter_context(LoadedModel(version.folder))
            callers[number] = Caller(model, manifest.config, config)
        for blocks in (
            each for split in BLOCK_SPLITS for each in split_blocks(examples_dir, split)
        ):
            shown = pl.col("time") + pl.col("shown_after")
            places = blocks.impressions.select("user", "item", shown).with_row_index()
            found = served.join(places, on=["user", "item", "time"])
            for (number,), rows in found.group_by("version"):
                asked = rows["index"].to_numpy().astype(np.int64)
                scores = callers[number].outputs(blocks, Questions(asked, asked))["score"]
                yield rows.drop("index").with_columns(offline=scores.astype(np.float64))
