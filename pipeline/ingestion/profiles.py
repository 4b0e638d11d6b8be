"""Each user's newest events and features, as the history store is to have them."""

from collections.abc import Iterator

import polars as pl

from pipeline.config import Config
from pipeline.ingestion.blocks.events import event_column
from pipeline.ingestion.ids import is_stranger
from pipeline.ingestion.reading.rows import column_of

_SPARE_EVENTS = 100  # for those that are too recent to be seen, or tie with the oldest


def events_kept(config: Config) -> int:
    return config.data.max_events + _SPARE_EVENTS


def of_partition(
    impressions: pl.DataFrame, events: pl.DataFrame, config: Config
) -> Iterator[pl.DataFrame]:
    """Tables of `user`, and of `events` or some features. Both logs are by user and time."""
    fields = [pl.col(event_column(name)).alias(name) for name in config.event_fields]
    newest = pl.struct("time", *fields).tail(events_kept(config))
    yield events.filter(~is_stranger()).group_by("user").agg(events=newest)
    logged = [name for name in map(column_of, config.features_of("user")) if name in impressions]
    if logged:
        yield impressions.filter(~is_stranger()).group_by("user").agg(pl.col(logged).last())
