"""Takes a partition from impressions to written blocks."""

import math
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import date

import numpy as np
import polars as pl

from pipeline.config import Config
from pipeline.ingestion import profiles
from pipeline.ingestion.blocks.counting import count_meetings, requests_and_numbers
from pipeline.ingestion.blocks.cutting import BlockSize, Ranges, block_batches, cut_blocks
from pipeline.ingestion.blocks.early_clicks import count_leads
from pipeline.ingestion.blocks.events import Cut, SessionCounts, make_events, visible_ranges
from pipeline.ingestion.blocks.negatives import sample_negatives
from pipeline.ingestion.catalog import is_missing, missing_value
from pipeline.ingestion.counts import extremes
from pipeline.ingestion.days import count_days
from pipeline.ingestion.flat_sample import flat_sample
from pipeline.ingestion.ids import is_logged_out
from pipeline.ingestion.leaks.audit import users_sample
from pipeline.ingestion.partitions import in_order
from pipeline.ingestion.periods import OutcomeCounts, Periods, count_outcomes, masked
from pipeline.ingestion.reading.rows import column_of
from pipeline.ingestion.scratch import Scratch, Stored, counted, load
from pipeline.ingestion.set_aside import TOO_EARLY, Ledger
from pipeline.ingestion.splits import Boundaries
from pipeline.ingestion.summary import Habits
from pipeline.ingestion.writing import write_records
from pipeline.records import BLOCK_SPLITS, TEST, TRAIN, VALIDATION, Clock

_MOST_PERIODS = 8


@dataclass(frozen=True)
class Output:
    """What to write, and where."""

    summary_dir: str
    split_dirs: dict[str, str] | None
    other_cuts: tuple[Cut, ...] = ()  # such as a live model's, whose events test blocks also carry
    block_size: BlockSize = field(default_factory=BlockSize)
    sample_dirs: dict[str, str] = field(default_factory=dict)
    period_size: int = 2**20  # impressions. Training shards by period let an epoch lean by time
    profiles: Scratch | None = None  # for the history store


@dataclass(frozen=True)
class WholeLog:
    """What a partition needs to know about all of the data."""

    boundaries: Boundaries
    periods: dict[str, Periods]  # by label, for those that lag
    impressions: int
    last_time: int
    held_back: list[date]
    clock: Clock
    habits: Habits
    by_request: bool  # most impressions come in requests of several rows
    catalog: Stored
    users: Stored
    ledger: Ledger  # of the two tables


@dataclass
class ImpressionCounts:
    """Of one split, or of the whole log."""

    impressions: int = 0
    clicks: int = 0
    users: int = 0
    times: list[int] = field(default_factory=list)  # the first and last of each partition
    empty_histories: int = 0
    new_users: int = 0
    empty_values: Counter[str] = field(default_factory=Counter)

    @classmethod
    def of(cls, shown: pl.DataFrame) -> "ImpressionCounts":
        clicks = int((shown["label"] == 1).sum())
        return cls(len(shown), clicks, shown["user"].n_unique(), extremes(shown["time"]))


@dataclass
class BlockCounts:
    ledger: Ledger = field(default_factory=Ledger)
    logged: ImpressionCounts = field(default_factory=ImpressionCounts)
    splits: dict[str, ImpressionCounts] = field(default_factory=dict)  # with sampled negatives
    outcomes: dict[str, dict[str, OutcomeCounts]] = field(default_factory=dict)  # by objective
    sessions: SessionCounts = field(default_factory=SessionCounts)
    in_user_table: int = 0
    items: Stored = field(default_factory=list)  # a count for each item, by `name`
    tokens: Stored = field(default_factory=list)  # a count for each value, by field `name`
    weights: Stored = field(default_factory=list)  # each item's, if rows have any
    days: Stored = field(default_factory=list)
    leads: Stored = field(default_factory=list)
    users_sample: Stored = field(default_factory=list)
    flat_sample: Stored = field(default_factory=list)


def build_partition(
    number: int,
    logs: dict[str, pl.DataFrame],
    whole: WholeLog,
    config: Config,
    output: Output,
    scratch: Scratch,
) -> BlockCounts:
    data, catalog = config.data, load(whole.catalog)
    events = make_events(logs["impressions"], logs.get("behaviors"), config)
    counts = BlockCounts(sessions=SessionCounts.of(events, data.session_gap))
    if output.profiles:
        for table in profiles.of_partition(logs["impressions"], events, config):
            output.profiles.publish(table)
    logged = logs["impressions"].filter(pl.col("time") >= whole.boundaries.train)
    counts.ledger.set_aside("impressions", TOO_EARLY, len(logs["impressions"]) - len(logged))
    if whole.users:
        logged, counts.in_user_table = _with_users(logged, load(whole.users), config)
    counts.logged = ImpressionCounts.of(logged)
    counts.days = scratch.store(count_days(logged, data.time_zone))
    counts.users_sample = scratch.store(users_sample(logged))
    if output.sample_dirs:
        sample = flat_sample(logged, whole.boundaries, whole.last_time, data.time_zone)
        counts.flat_sample = scratch.store(sample)
    impressions = _as_recorded(logged, catalog, whole, config)
    if data.behaviors and not data.is_event_stream:  # whose two readings share one clock
        counts.leads = scratch.store(count_leads(impressions, events, catalog, whole.clock, config))

    learned = impressions.filter(whole.boundaries.before_test)
    items = {"all": logged["item"], "shown": learned.filter(~pl.col("sampled"))["item"]}
    tokens: dict[str, pl.Series] = {}
    if len(learned):
        reach = visible_ranges(learned, events, whole.clock, (data.history_delay, data.max_events))
        items["users"], tokens = count_meetings(learned, events, reach, catalog, config)
        tokens |= requests_and_numbers(learned, config)
    if "weight" in learned:
        weight = pl.col("weight").cast(pl.Float64)
        sums = {"weight": weight.sum(), "clicks_weight": (weight * pl.col("label")).sum()}
        counts.weights = scratch.store(learned.group_by("item").agg(**sums))

    def build_split(split: str, holds: pl.Expr) -> ImpressionCounts:
        shown = masked(impressions.filter(holds), split, whole.periods)
        if shown.is_empty():
            return ImpressionCounts()
        cuts = [(data.history_delay, data.max_events), *output.other_cuts * split.startswith(TEST)]
        ranges = [visible_ranges(shown, events, whole.clock, cut) for cut in dict.fromkeys(cuts)]
        if split in BLOCK_SPLITS:
            items.update({split: shown["item"], f"{split}_clicks": shown.filter(label=1)["item"]})
        periods = math.ceil(whole.impressions / output.period_size) if split == TRAIN else 1
        for period, rows in enumerate(_by_period(shown, min(periods, _MOST_PERIODS))):
            if output.split_dirs and len(rows):
                part, part_ranges = shown[rows], [(start[rows], end[rows]) for start, end in ranges]
                blocks = cut_blocks(part, part_ranges, config, output.block_size)
                batches = block_batches(blocks, part, events, whole.clock, config)
                write_records(output.split_dirs[split], batches, period, number)
        return _split_counts(shown, ranges[0], config)

    splits = _splits(whole, config)
    with ThreadPoolExecutor() as threads:  # encoding and gzip release the GIL
        built = threads.map(build_split, splits, splits.values())
        counts.splits = dict(zip(splits, built, strict=True))
    counts.outcomes = dict(count_outcomes(impressions, whole.boundaries, whole.periods, config))
    counts.items, counts.tokens = (_stored_counts(each, scratch) for each in (items, tokens))
    return counts


def _splits(whole: WholeLog, config: Config) -> dict[str, pl.Expr]:
    """Which impressions each holds."""
    splits = {split: whole.boundaries.holds(split) for split in BLOCK_SPLITS}
    for label in config.labels:
        for split in (VALIDATION, TEST) if label.lags else ():
            splits[label.split(split)] = whole.periods[label.key].holds(split)
    return splits


def _with_users(
    impressions: pl.DataFrame, users: pl.DataFrame, config: Config
) -> tuple[pl.DataFrame, int]:
    """Also how many impressions found their user."""
    users = users.with_columns(in_table=True)
    joined = impressions.join(users, on="user", how="left", maintain_order="left")
    filled = joined.drop("in_table").with_columns(
        pl.col(column_of(name)).fill_null(missing_value(feature))
        for name, feature in config.features_of("user").items()
    )
    return filled, joined["in_table"].count()


def _as_recorded(
    logged: pl.DataFrame, catalog: pl.DataFrame, whole: WholeLog, config: Config
) -> pl.DataFrame:
    """With the other columns that blocks hold, and any sampled negatives."""
    # With no requests to count, a visitor gets no embedding, as in serving.
    learned = logged.filter(whole.boundaries.before_test & ~is_logged_out())
    requests = learned.group_by("user").agg(
        user_requests=pl.col("time").n_unique(), in_training=whole.boundaries.holds(TRAIN).any()
    )
    impressions = logged.join(requests, on="user", how="left", maintain_order="left").with_columns(
        pl.col("user_requests").fill_null(0),
        by_request=whole.by_request,
        sampled=False,
        debut=False,
    )
    if config.data.negatives:
        first_seen = catalog.select("item", "time").drop_nulls().sort("time", "item")
        negatives = sample_negatives(impressions, first_seen, whole.clock, config)
        impressions = in_order(pl.concat([impressions, negatives]))
    slices = pl.col("^slice/.*$")
    if (of_items := catalog.select("item", slices)).width > 1:
        impressions = impressions.join(of_items, on="item", maintain_order="left")
    return impressions.with_columns(slices.fill_null(""))


def _by_period(shown: pl.DataFrame, periods: int) -> list[np.ndarray]:
    """The rows of each of some periods with equal shares. Partitions are alike, so theirs agree."""
    time = shown["time"].to_numpy()
    period = np.searchsorted(np.quantile(time, np.arange(1, periods) / periods), time)
    return [np.flatnonzero(period == each) for each in range(periods)]


def _split_counts(shown: pl.DataFrame, histories: Ranges, config: Config) -> ImpressionCounts:
    counts = ImpressionCounts.of(shown)
    counts.empty_histories = int((histories[0] == histories[1]).sum())
    counts.new_users = len(shown) - len(shown.filter("in_training"))
    for name, feature in config.features.items():
        if feature.of != "item":
            counts.empty_values[name] = shown.select(is_missing(name, feature).sum()).item()
    return counts


def _stored_counts(values: dict[str, pl.Series], scratch: Scratch) -> Stored:
    tables = [counted(each).with_columns(name=pl.lit(name)) for name, each in values.items()]
    none = pl.DataFrame(schema={"key": pl.String, "count": pl.Int64, "name": pl.String})
    return scratch.store(pl.concat([none, *tables]))
