"""Takes a partition from usable rows to written blocks."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import date

import polars as pl

from pipeline.config import Config
from pipeline.ingestion.blocks.counting import tally_meetings
from pipeline.ingestion.blocks.cutting import BlockSize, block_batches, cut_blocks
from pipeline.ingestion.blocks.early_clicks import tally_leads
from pipeline.ingestion.blocks.events import (
    Cut,
    make_events,
    tally_sessions,
    visible_ranges,
)
from pipeline.ingestion.blocks.negatives import sample_negatives
from pipeline.ingestion.catalog import is_missing, missing_value
from pipeline.ingestion.days import tally_days
from pipeline.ingestion.flat_sample import tally_flat_sample
from pipeline.ingestion.leaks.audit import tally_sample
from pipeline.ingestion.partitions import in_order
from pipeline.ingestion.reading.rows import column_of
from pipeline.ingestion.set_aside import TOO_EARLY
from pipeline.ingestion.splits import Boundaries
from pipeline.ingestion.summary import Habits
from pipeline.ingestion.tally import Tally, merge
from pipeline.ingestion.writing import write_records
from pipeline.records import BLOCK_SPLITS, TEST, TRAIN, Clock


@dataclass(frozen=True)
class Output:
    """What to write, and where."""

    summary_dir: str
    split_dirs: dict[str, str] | None
    other_cuts: tuple[Cut, ...] = ()  # such as a live model's, whose events test blocks also carry
    block_size: BlockSize = field(default_factory=BlockSize)
    sample_dirs: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Overview:
    """What a partition needs to know about the whole of the data."""

    boundaries: Boundaries
    last_time: int
    held_back: list[date]
    clock: Clock
    habits: Habits
    by_request: bool  # most impressions come in requests of several rows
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
    tally_days(impressions, data.time_zone, tally)
    tally_sample(impressions, tally)
    if output.sample_dirs:
        tally_flat_sample(
            impressions, overview.boundaries, overview.last_time, data.time_zone, tally
        )
    in_training = impressions.filter(overview.boundaries.holds(TRAIN))
    tally.count_values("items/shown", in_training["item"])
    requests = in_training.group_by("user").agg(user_requests=pl.col("time").n_unique())
    impressions = impressions.join(requests, on="user", how="left", maintain_order="left")
    impressions = impressions.with_columns(
        pl.col("user_requests").fill_null(0),
        by_request=overview.by_request,
        sampled=False,
        debut=False,
    )
    if data.negatives:
        negatives = sample_negatives(impressions, overview.first_seen, clock, config)
        impressions = in_order(pl.concat([impressions, negatives]))
    impressions = _with_slices(impressions, overview.catalog)
    if data.behaviors:
        tally_leads(impressions, events, overview.catalog, clock, config, tally)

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
        tally.counts[split, "new_users"] += len(shown.filter(user_requests=0))
        tally.count_values(f"items/{split}_clicks", shown.filter(label=1)["item"])
        if split == TRAIN:
            tally_meetings(shown, events, ranges[0], overview.catalog, config, tally)
        for name, feature in config.features.items():
            if feature.of != "item":
                missing = shown.select(is_missing(name, feature).sum()).item()
                tally.counts[split, "empty", name] += missing
        if output.split_dirs:
            blocks = cut_blocks(shown, ranges, config, output.block_size)
            batches = block_batches(blocks, shown, events, clock, config)
            write_records(output.split_dirs[split], number, batches)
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


def _with_slices(impressions: pl.DataFrame, catalog: pl.DataFrame) -> pl.DataFrame:
    slices = pl.col("^slice/.*$")
    if (of_items := catalog.select("item", slices)).width > 1:
        impressions = impressions.join(of_items, on="item", maintain_order="left")
    return impressions.with_columns(slices.fill_null(""))


def _tally_impressions(impressions: pl.DataFrame, name: str, tally: Tally) -> None:
    tally.counts[name, "impressions"] += len(impressions)
    tally.counts[name, "clicks"] += int((impressions["label"] == 1).sum())
    tally.counts[name, "users"] += impressions["user"].n_unique()
    tally.note_range(name, impressions["time"])
    tally.count_values(f"items/{name}", impressions["item"])
