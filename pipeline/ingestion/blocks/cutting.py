"""Cuts one split of a partition into blocks."""

from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass

import numpy as np
import polars as pl
import pyarrow as pa

from pipeline.config import Config
from pipeline.fields import CLOCK_KEYS, block_fields
from pipeline.ingestion.partitions import changes
from pipeline.ingestion.reading.rows import column_of
from pipeline.ingestion.writing import as_lists
from pipeline.records import Clock

Ranges = tuple[np.ndarray, np.ndarray]
_BATCH_VALUES = 2**19  # impressions and events serialised at once
_DELAYS = {
    "shown_after": pl.col("shown") - pl.col("time"),
    "clicked_after": ((pl.col("labelled") - pl.col("time")) * pl.col("label")).fill_null(0),
}
_FOR_EVALUATION = pl.col("^(baseline|impression|slice/.*)$")


@dataclass(frozen=True)
class BlockSize:
    impressions: int = 512
    events: int = 1024  # beyond the history of the block's first impression


@dataclass(frozen=True)
class Blocks:
    impression_offsets: np.ndarray
    event_offsets: np.ndarray
    event_rows: np.ndarray  # the events that the blocks carry, one block after another


def cut_blocks(
    impressions: pl.DataFrame, ranges: Sequence[Ranges], config: Config, size: BlockSize
) -> Blocks:
    """`ranges` holds the histories of the impressions under each cut that the blocks must serve."""
    constant = ["user", *map(column_of, config.features_of("user"))]
    opens = impressions.select(changes(constant)).to_series().to_numpy().copy()
    added = np.cumsum(sum(end - _unseen_from(start, end, opens) for start, end in ranges))
    filled = (added - added[_run_starts(opens)]) // size.events
    opens[1:] |= filled[1:] != filled[:-1]
    opens |= (np.arange(len(opens)) - _run_starts(opens)) % size.impressions == 0
    block = np.cumsum(opens) - 1

    stride = max(int(end[-1]) for _, end in ranges) + 1
    carried = []
    for start, end in ranges:
        start = _unseen_from(start, end, opens)
        lengths = end - start
        shifts = block * stride + start - (np.cumsum(lengths) - lengths)
        carried.append(np.repeat(shifts, lengths) + np.arange(lengths.sum()))
    keys = carried[0] if len(carried) == 1 else np.unique(np.concatenate(carried))
    return Blocks(
        impression_offsets=np.append(np.flatnonzero(opens), len(opens)),
        event_offsets=np.searchsorted(keys, np.arange(block[-1] + 2) * stride),
        event_rows=keys % stride,
    )


def _unseen_from(start: np.ndarray, end: np.ndarray, opens: np.ndarray) -> np.ndarray:
    """Where the part of each history begins that the previous impression of its run lacks."""
    return np.where(opens, start, np.maximum(start, np.roll(end, 1)))


def _run_starts(opens: np.ndarray) -> np.ndarray:
    return np.maximum.accumulate(np.where(opens, np.arange(len(opens)), 0))


def block_batches(
    blocks: Blocks,
    impressions: pl.DataFrame,
    events: pl.DataFrame,
    clock: Clock,
    config: Config,
) -> Iterator[pa.RecordBatch]:
    batch = (blocks.impression_offsets + blocks.event_offsets)[:-1] // _BATCH_VALUES
    firsts = np.flatnonzero(np.diff(batch, prepend=-1))
    for first, after in zip(firsts, [*firsts[1:], len(batch)], strict=True):
        shown_at = blocks.impression_offsets[first : after + 1]
        carried_at = blocks.event_offsets[first : after + 1]
        span = slice(carried_at[0], carried_at[-1])
        shown, carried = impressions[shown_at[0] : shown_at[-1]], events[blocks.event_rows[span]]
        users = impressions[shown_at[:-1]]
        users = users.with_columns(**dict(zip(CLOCK_KEYS, astuple(clock), strict=True)))
        owners = {
            "user": (users, np.arange(len(shown_at))),
            "event": (carried, carried_at - carried_at[0]),
            "context": (shown.with_columns(**_DELAYS), shown_at - shown_at[0]),
        }
        lists = {}
        for field in block_fields(config):
            table, offsets = owners[field.owner]
            column = column_of(field.name) if field.is_feature else field.name
            values = table[field.key if field.role == "label" else column]
            lists[field.key] = as_lists(values, offsets)
        for values in shown.select(_FOR_EVALUATION):
            lists[values.name] = as_lists(values, owners["context"][1])
        yield pa.RecordBatch.from_pydict(lists)
