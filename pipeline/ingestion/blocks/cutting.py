"""Cuts one split of a partition into blocks."""

from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass

import numpy as np
import polars as pl
import pyarrow as pa

from pipeline.config import Config
from pipeline.ingestion.blocks.events import event_column
from pipeline.ingestion.partitions import changes
from pipeline.ingestion.reading.rows import column_of
from pipeline.ingestion.writing import as_lists
from pipeline.records import CLOCK_FIELDS, Clock

Ranges = tuple[np.ndarray, np.ndarray]
_BATCH_VALUES = 2**19  # impressions and events serialised at once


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
        users, each = impressions[shown_at[:-1]], np.arange(len(shown_at))
        per_user = {name: users[name] for name in ("user", "user_requests", "by_request")}
        per_user |= {f"user/{n}": users[column_of(n)] for n in config.features_of("user")}
        per_event = {"event_time": carried["time"]}
        per_event |= {f"event/{n}": carried[event_column(n)] for n in config.event_fields}
        per_shown = {name: shown[name] for name in ("item", "time", "request", "sampled", "label")}
        per_shown |= shown.select(pl.col("^(position|baseline|slice/.*)$")).to_dict()
        per_shown["shown_after"] = shown["shown"] - shown["time"]
        per_shown |= {f"context/{n}": shown[column_of(n)] for n in config.features_of("context")}
        groups = [
            (per_user, each),
            ({"clock": pl.Series(np.tile(astuple(clock), len(users)))}, CLOCK_FIELDS * each),
            (per_event, carried_at - carried_at[0]),
            (per_shown, shown_at - shown_at[0]),
        ]
        yield pa.RecordBatch.from_pydict(
            {
                n: as_lists(values, offsets)
                for group, offsets in groups
                for n, values in group.items()
            }
        )
