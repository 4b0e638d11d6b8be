"""Takes a partition from usable rows to written blocks."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import polars as pl

from pipeline.components.ingestion.blocks.cutting import BlockSize, block_batches, cut_blocks
from pipeline.components.ingestion.blocks.early_clicks import tally_leads
from pipeline.components.ingestion.blocks.events import (
    Cut,
    make_events,
    tally_sessions,
    visible_ranges,
)
from pipeline.components.ingestion.blocks.negatives import sample_negatives
from pipeline.components.ingestion.catalog import is_missing, missing_value
from pipeline.components.ingestion.partitions import in_order
from pipeline.components.ingestion.reading.rows import column_of
from pipeline.components.ingestion.set_aside import TOO_EARLY
from pipeline.components.ingestion.splits import Boundaries
from pipeline.components.ingestion.tally import Tally, merge
from pipeline.components.ingestion.writing import write_records
from pipeline.config import Config
from pipeline.records import BLOCK_SPLITS, TEST, TRAIN, Clock


@dataclass(frozen=True)
class Output:
    """What to write, and where."""

    summary_dir: str
    split_dirs: dict[str, str] | None
    other_cuts: tuple[Cut, ...] = ()
    block_size: BlockSize = field(default_factory=BlockSize)


@dataclass(frozen=True)
class Overview:
    """What a partition needs to know about the whole of the data."""

    boundaries: Boundaries
    clock: Clock
    catalog: pl.DataFrame
    first_seen: pl.DataFrame  # in order of time and item
    users: pl.DataFrame | None


def build_partition(
    number: int, logs: dict[str, pl.DataFrame], overview: Overview, config: Config, output: Output
) -> Tally:
    tally, data, clock = Tally(), config.data, overview.clock
    events = make_events(logs["impressions"], logs.get("behaviors"), config)
    tally_sessions(events, data.session_gap, tally)
    impressions = logs["impressions"].filter(pl.col("time") >= overview.boundaries.train)
    tally.set_aside("impressions", TOO_EARLY, len(logs["impressions"]) - len(impressions))
    if overview.users is not None:
        impressions = _join_users(impressions, overview.users, config, tally)
    _tally_impressions(impressions, "all", tally)
    if data.negatives:
        negatives = sample_negatives(impressions, overview.first_seen, data.negatives, config.seed)
        impressions = in_order(pl.concat([impressions, negatives]))
    if data.behaviors:
        tally_leads(impressions, events, overview.catalog, clock, config, tally)

    trained_users = impressions.filter(overview.boundaries.holds(TRAIN)).select("user").unique()

    def build_split(split: str) -> Tally:
        tally, shown = Tally(), impressions.filter(overview.boundaries.holds(split))
        if shown.is_empty():
            return tally
        cuts = [
            (data.history_delay, data.max_events),
            *(output.other_cuts if split == TEST else ()),
        ]
        ranges = [visible_ranges(shown, events, clock, cut) for cut in dict.fromkeys(cuts)]
        _tally_impressions(shown, split, tally)
        tally.counts[split, "empty_histories"] += int((ranges[0][0] == ranges[0][1]).sum())
        tally.counts[split, "new_users"] += len(shown.join(trained_users, on="user", how="anti"))
        for name, feature in config.features.items():
            if feature.of != "item":
                missing = shown.select(is_missing(name, feature).sum()).item()
                tally.counts[split, "empty", name] += missing
        if output.split_dirs:
            blocks = cut_blocks(shown, ranges, config, output.block_size)
            batches = block_batches(blocks, shown, events, clock, config, split == TRAIN)
            write_records(output.split_dirs[split], number, batches)
            if split == TRAIN and data.events_have_item:
                counted = events["item"].gather(blocks.event_rows[blocks.is_new])
                tally.count_values("items/counted", counted)
        return tally

    with ThreadPoolExecutor() as threads:  # encoding and gzip release the GIL
        return merge([tally, *threads.map(build_split, BLOCK_SPLITS)])


def _join_users(
    impressions: pl.DataFrame, users: pl.DataFrame, config: Config, tally: Tally
) -> pl.DataFrame:
    users = users.with_columns(in_table=True)
    joined = impressions.join(users, on="user", how="left", maintain_order="left")
    tally.counts["joined_users",] += joined["in_table"].count()
    return joined.drop("in_table").with_columns(
        pl.col(column_of(name)).fill_null(missing_value(feature))
        for name, feature in config.features_of("user").items()
    )


def _tally_impressions(impressions: pl.DataFrame, name: str, tally: Tally) -> None:
    tally.counts[name, "impressions"] += len(impressions)
    tally.counts[name, "clicks"] += int((impressions["label"] == 1).sum())
    tally.counts[name, "users"] += impressions["user"].n_unique()
    tally.note_range(name, impressions["time"])
    tally.count_values(f"items/{name}", impressions["item"])
