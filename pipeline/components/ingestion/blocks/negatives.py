"""Samples unclicked impressions for a log of positives."""

import numpy as np
import polars as pl

from pipeline.components.ingestion.blocks.events import content_keys
from pipeline.components.ingestion.partitions import changes


def sample_negatives(
    impressions: pl.DataFrame, first_seen: pl.DataFrame, count: int, seed: int
) -> pl.DataFrame:
    """`count` copies of each positive, each with another item and the label 0.

    Items are uniform over those seen by then, less the user's positives at that very time.
    `impressions` is in order of user and time, and `first_seen` in order of time and item.
    """
    positives = impressions.filter(pl.col("label") == 1)
    if positives.is_empty():
        return positives
    moment = positives.select(changes(["user", "time"]).cum_sum() - 1).to_series().to_numpy()
    moment = moment.astype(np.int64)
    times, items = positives["time"].to_numpy(), first_seen["item"]
    own = positives["item"].replace_strict(items, pl.int_range(len(items), eager=True)).to_numpy()
    taken = np.unique(moment * len(items) + own)
    taken_at = np.searchsorted(taken, np.arange(moment[-1] + 2) * len(items))
    known = np.searchsorted(first_seen["time"].to_numpy(), times, side="right")
    free = known - np.diff(taken_at)[moment]

    state = np.full(len(positives), seed, np.uint64)
    for part in (content_keys(positives["user"]), content_keys(positives["item"]), times):
        state = _mix(state ^ np.asarray(part).astype(np.uint64))
    rows = np.repeat(np.flatnonzero(free), count)
    draws = _mix(state[rows] + (np.arange(len(rows)) % count).astype(np.uint64))
    rank = (draws % free[rows].astype(np.uint64)).astype(np.int64)
    # The free item of a rank lies past each taken item that has at most that many free before it.
    free_before = taken - (np.arange(len(taken)) - taken_at[taken // len(items)])
    passed = np.searchsorted(free_before, moment[rows] * len(items) + rank, side="right")
    chosen = rank + passed - taken_at[moment[rows]]
    return positives[rows].with_columns(item=items.gather(chosen), label=pl.lit(0, pl.Int8))


def _mix(state: np.ndarray) -> np.ndarray:
    """SplitMix64, which gives the same numbers on every machine and version."""
    state = state + np.uint64(0x9E3779B97F4A7C15)
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))
