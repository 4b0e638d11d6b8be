"""Samples unclicked impressions for a log of positives."""

import numpy as np
import polars as pl

from pipeline.config import Config
from pipeline.ingestion.blocks.events import content_keys
from pipeline.ingestion.partitions import FURTHER_LABELS, changes
from pipeline.records import Clock

_NEWEST_ITEMS = 100


def sample_negatives(
    impressions: pl.DataFrame, first_seen: pl.DataFrame, clock: Clock, config: Config
) -> pl.DataFrame:
    """Copies of each positive, each with another item and the label 0.

    Items are uniform over those seen earlier, less the user's positives in that request. A
    positive that is itself a `debut` draws from the newest items, or newness would give it away.
    `impressions` is in order of user and time, and `first_seen` in order of time and item.
    """
    positives = impressions.filter(pl.col("label") == 1)
    if positives.is_empty():
        return positives
    moment = positives.select(changes(["user", "time"]).cum_sum() - 1).to_series().to_numpy()
    times, items = positives["time"].to_numpy(), first_seen["item"]
    own = positives["item"].replace_strict(items, pl.int_range(len(items), eager=True)).to_numpy()
    cutoff = clock.cutoff(times, config.data.history_delay)
    earlier = np.searchsorted(first_seen["time"].to_numpy(), cutoff)
    by_now = np.searchsorted(first_seen["time"].to_numpy(), times, side="right")
    debut = own >= earlier
    start = np.where(debut, np.clip(by_now - _NEWEST_ITEMS, 0, earlier), 0)
    end = np.where(debut, by_now, earlier)

    # Each moment has its own copy of the items on one number line, where its positives are taken.
    origin = moment.astype(np.int64) * len(items)
    taken = np.unique(origin + own)
    first_free = origin + start - np.searchsorted(taken, origin + start)
    free = origin + end - np.searchsorted(taken, origin + end) - first_free

    count = config.data.negatives
    state = np.full(len(positives), config.seed, np.uint64)
    for part in (content_keys(positives["user"]), content_keys(positives["item"]), times):
        state = _mix(state ^ np.asarray(part).astype(np.uint64))
    rows = np.repeat(np.flatnonzero(free), count)
    draws = _mix(state[rows] + (np.arange(len(rows)) % count).astype(np.uint64))
    rank = first_free[rows] + (draws % free[rows].astype(np.uint64)).astype(np.int64)
    # The free item of a rank lies past each taken item that has at most that many free before it.
    passed = np.searchsorted(taken - np.arange(len(taken)), rank, side="right")
    return positives[rows].with_columns(
        FURTHER_LABELS.clip(upper_bound=0),
        item=items.gather(rank + passed - origin[rows]),
        label=pl.lit(0, pl.Int8),
        sampled=True,
        debut=debut[rows],
    )


def _mix(state: np.ndarray) -> np.ndarray:
    """SplitMix64, which gives the same numbers on every machine and version."""
    state = state + np.uint64(0x9E3779B97F4A7C15)
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))
