"""Users' events, and the ones that each impression can see."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import timedelta

import numpy as np
import polars as pl

from pipeline.config import Config
from pipeline.config.values import MILLISECOND
from pipeline.ingestion.counts import count_values
from pipeline.ingestion.reading.rows import column_of
from pipeline.records import CLICK, FIELD_SEPARATOR, SKIP, Clock, content_key

Cut = tuple[timedelta, int]  # a history delay, and the most events in a history
LONGEST_SESSION = 50  # the last bin of the session lengths


def event_column(name: str) -> str:
    return name if name in ("item", "kind") else column_of(name)


def content_keys(contents: pl.Series) -> pl.Series:
    distinct = contents.unique()
    keys = pl.Series([content_key(content) for content in distinct.to_list()], dtype=pl.Int64)
    return contents.replace_strict(distinct, keys, return_dtype=pl.Int64).cast(pl.Int64)


def make_events(
    impressions: pl.DataFrame, behaviors: pl.DataFrame | None, config: Config
) -> pl.DataFrame:
    """Events in order of user, time and content. The logs are in order of user."""
    if behaviors is not None:
        events = behaviors
    else:
        clicks = impressions.drop_nulls("clicked")
        events = clicks.select("user", "item", time="clicked", kind=pl.lit(CLICK))
        if config.data.event_kinds:
            # Until a later row reports its click, an impression looks like a skip.
            skips = impressions.filter(pl.col("clicked").ne_missing(pl.col("shown")))
            skips = skips.select("user", "item", time="shown", kind=pl.lit(SKIP))
            events = events.merge_sorted(skips, "user")
    fields = [event_column(name) for name in config.event_fields]
    contents = events.select(pl.concat_str(fields, separator=FIELD_SEPARATOR)).to_series()
    events = events.select("user", "time", *fields, key=content_keys(contents))
    return events.sort(pl.col("user").rle_id(), "time", "key").drop("key")


def visible_ranges(
    impressions: pl.DataFrame, events: pl.DataFrame, clock: Clock, cut: Cut
) -> tuple[np.ndarray, np.ndarray]:
    """For each impression, the rows [start, end) of its history. Neither ever decreases."""
    delay, max_events = cut
    index = pl.int_range(pl.len(), dtype=pl.Int64)
    is_first = pl.col("user").ne_missing(pl.col("user").shift())
    rows = events.select(
        "user", "time", end=index + 1, first=pl.when(is_first).then(index).forward_fill()
    )
    newest = impressions.select("user", time=clock.cutoff(pl.col("time"), delay) - 1).join_asof(
        rows, on="time", by="user", check_sortedness=False
    )
    end = pl.col("end").forward_fill().fill_null(0)
    start = pl.max_horizontal(pl.col("first").fill_null(end), end - max_events)
    ranges = newest.select(start=start, end=end)
    return ranges["start"].to_numpy(), ranges["end"].to_numpy()


@dataclass
class SessionCounts:
    events: int = 0
    lengths: Counter[int] = field(default_factory=Counter)
    gaps: Counter[int] = field(default_factory=Counter)  # by floor(log2(1 + seconds))

    @classmethod
    def of(cls, events: pl.DataFrame, gap: timedelta) -> "SessionCounts":
        same_user = pl.col("user") == pl.col("user").shift()
        gaps = events.select(pl.when(same_user).then(pl.col("time").diff())).to_series()
        starts = np.flatnonzero((gaps > gap // MILLISECOND).fill_null(True).to_numpy())
        lengths = np.minimum(np.diff(starts, append=len(events)), LONGEST_SESSION)
        powers = np.frexp(1 + gaps.drop_nulls().to_numpy() // 1000)[1] - 1
        return cls(len(events), count_values(pl.Series(lengths)), count_values(pl.Series(powers)))
