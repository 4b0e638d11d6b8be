"""The stages of ingestion as plain functions, in their order. `flow` wires them with Beam.

    read     each file            -> pieces, by user       ReadCounts   -> Extent
    label    if outcomes are a table, and then by user     LabelCounts
    tidy     each partition       -> usable rows           TidyCounts   -> Habits
    settle   each partition       -> impressions           SettleCounts -> WholeLog
    write    each partition       -> blocks                BlockCounts  -> Summary

Counts are added up by Beam. Tables are files, of which only the names travel.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import date
from typing import NamedTuple

import polars as pl

from pipeline.config.values import MILLISECOND
from pipeline.errors import DataError
from pipeline.frames import pack, unpack
from pipeline.ingestion import splits, timing
from pipeline.ingestion.blocks.building import BlockCounts, Output, WholeLog, build_partition
from pipeline.ingestion.catalog import (
    LoggedItems,
    build_catalog,
    last_rows,
    varying_features,
    without_totals,
)
from pipeline.ingestion.counts import count_values, extremes, histogram
from pipeline.ingestion.days import day_digests, unchanged_days, without_days
from pipeline.ingestion.habits import GapCounts, find_habits
from pipeline.ingestion.ids import (
    STRANGER,
    Spellings,
    find_spellings,
    mixed_spellings,
    with_strangers_named,
)
from pipeline.ingestion.labelling import Join, LabelCounts, labelled
from pipeline.ingestion.partitions import scatter, usable_rows
from pipeline.ingestion.probe import LOGS, ReadingPlan
from pipeline.ingestion.reading.formats import CHUNK_SIZE
from pipeline.ingestion.reading.groups import typed_chunks
from pipeline.ingestion.reading.rows import InputFile
from pipeline.ingestion.requests import PageCounts, as_requested
from pipeline.ingestion.scratch import Scratch, Stored, counted, load, load_sums
from pipeline.ingestion.set_aside import NO_USER, REPEAT, REPEATED_KEY, TOTALS, Ledger
from pipeline.ingestion.summary import Habits
from pipeline.records import Clock

Piece = tuple[int, tuple[str, bytes]]  # a partition's number, and some rows of one log
Pieces = tuple[int, Iterable[tuple[str, bytes]]]


class Partition(NamedTuple):
    number: int
    logs: dict[str, Stored]  # by source


@dataclass
class ReadCounts:
    ledger: Ledger = field(default_factory=Ledger)
    problems: list[str] = field(default_factory=list)  # as data, since runners rewrite exceptions
    tables: dict[str, Stored] = field(default_factory=dict)  # of items and users
    shapes: dict[str, list[bytes]] = field(default_factory=dict)  # each log, with no rows
    days: dict[str, Counter[int]] = field(default_factory=dict)  # by log
    times_of_day: dict[str, Counter[int]] = field(default_factory=dict)
    times: dict[str, list[int]] = field(default_factory=dict)  # each chunk's first and last
    spellings: Spellings = field(default_factory=dict)
    hours: Counter[int] = field(default_factory=Counter)  # of the impressions
    digests: Counter[date] = field(default_factory=Counter)


@dataclass(frozen=True)
class Extent:
    """Which of the logs' rows are usable, and how finely they are timed."""

    spans: dict[str, tuple[int, int]]
    held_back: list[date]  # refused days that have not changed since
    clock: Clock
    shapes: dict[str, bytes]  # for partitions that get no rows of a log
    join: Join | None


@dataclass
class TidyCounts:
    ledger: Ledger = field(default_factory=Ledger)
    gaps: GapCounts = field(default_factory=GapCounts)


@dataclass
class SettleCounts:
    ledger: Ledger = field(default_factory=Ledger)
    pages: PageCounts = field(default_factory=PageCounts)
    times: list[int] = field(default_factory=list)  # the first and last of each partition
    buckets: Counter[int] = field(default_factory=Counter)
    items: LoggedItems = field(default_factory=LoggedItems)


@dataclass(frozen=True)
class Stages:
    plan: ReadingPlan
    output: Output
    scratch: Scratch

    def read(self, files: list[InputFile], size: int = CHUNK_SIZE) -> Iterator[Piece | ReadCounts]:
        config, source = self.plan.config, files[0].source
        try:
            for rows, bad in typed_chunks(files, config, size):
                counts = self._read_counts(rows, source)
                counts.ledger.read[source] += len(rows) + len(bad)
                counts.ledger.set_aside_bad(source, bad, self.scratch)
                if source not in counts.tables:
                    rows = self._with_users(rows, source, counts.ledger)
                    counts.shapes[source] = [pack(rows.clear())]
                    key = (
                        "impression" if self.plan.joins_by_id and source != "behaviors" else "user"
                    )
                    for number, data in scatter(rows, self.plan.partitions, key):
                        yield number, (source, data)
                yield counts
        except DataError as error:
            yield ReadCounts(problems=[str(error)])

    def _read_counts(self, rows: pl.DataFrame, source: str) -> ReadCounts:
        data = self.plan.config.data
        counts = ReadCounts(spellings=find_spellings(rows) if data.float_ids is None else {})
        if source in ("items", "users"):
            counts.tables[source] = self.scratch.store(rows)
        elif "time" in rows:
            counts.times[source] = extremes(rows["time"])
            counts.days[source] = count_values(rows["time"] // timing.DAY)
            if source == "impressions":
                counts.hours = count_values(rows["time"] // timing.HOUR)
            if source != "behaviors":
                counts.digests = day_digests(rows, data.time_zone)
            if data.behaviors or source == "outcomes":
                counts.times_of_day[source] = count_values(timing.times_of_day(rows["time"]))
        return counts

    def _with_users(self, rows: pl.DataFrame, source: str, ledger: Ledger) -> pl.DataFrame:
        rows = with_strangers_named(rows, self.plan.config.data)
        if "outcomes" not in self.plan.config.sources or self.plan.joins_by_id:
            return rows
        joinable = rows.filter(~pl.col("user").str.starts_with(STRANGER))
        ledger.set_aside(source, NO_USER, len(rows) - len(joinable))
        return joinable

    def _problems(self, read: ReadCounts) -> list[str]:
        return read.problems or list(mixed_spellings(read.spellings, self.plan.paths))

    def find_extent(self, read: ReadCounts) -> Extent | None:
        """None stops the later stages."""
        if self._problems(read):
            return None
        clocks = {
            name: timing.precision(histogram(read.times_of_day.get(name, Counter())))
            for name in (*LOGS, "outcomes")
        }
        spans = {name: timing.usual_span(histogram(days)) for name, days in read.days.items()}
        spans["impressions"] = timing.without_stragglers(
            spans["impressions"], histogram(read.hours)
        )
        join = None
        if (objective := self.plan.config.objective) and objective.events:
            window = objective.window // MILLISECOND
            covered = timing.covered_by_outcomes(read.times, spans, window)
            join = Join(self.plan.joins_by_id, window, clocks["outcomes"].step, covered)
        return Extent(
            spans={name: spans[name] for name in LOGS if name in spans},
            held_back=unchanged_days(self.plan.refused_days, read.digests),
            clock=timing.shared_clock(*(clocks[name] for name in LOGS)),
            shapes={name: shapes[0] for name, shapes in read.shapes.items()},
            join=join,
        )

    def label(self, grouped: Pieces, extent: Extent | None) -> Iterator[Piece | LabelCounts]:
        if not (extent and extent.join):
            return
        number, pieces = grouped[0], list(grouped[1])
        yield from ((number, piece) for piece in pieces if piece[0] == "behaviors")
        shown, outcomes = (_joined(pieces, each, extent) for each in ("impressions", "outcomes"))
        impressions, counts = labelled(shown, outcomes, extent.join)
        yield counts
        for number, data in scatter(impressions, self.plan.partitions):
            yield number, ("impressions", data)

    def tidy(self, grouped: Pieces, extent: Extent | None) -> Iterator[Partition | TidyCounts]:
        if extent is None:
            return
        number, pieces = grouped[0], list(grouped[1])
        counts, logs = TidyCounts(), {}
        for source, span in extent.spans.items():
            rows = _joined(pieces, source, extent)
            rows = usable_rows(
                rows,
                source,
                span,
                self.plan.config.data,
                extent.held_back,
                counts.ledger,
                self.scratch,
            )
            if source == "impressions":
                counts.gaps = GapCounts.of(rows, counts.ledger.unused[source, REPEAT])
            logs[source] = self.scratch.store(rows)
        yield counts
        yield Partition(number, logs)

    def learn_habits(self, tidied: TidyCounts) -> Habits:
        return find_habits(tidied.gaps, self.plan.config.data)

    def settle(
        self, partition: Partition, habits: Habits, extent: Extent
    ) -> Iterator[Partition | SettleCounts]:
        """From rows to impressions, each with the time of its request."""
        config, logs, ledger = self.plan.config, partition.logs, Ledger()
        impressions, pages = as_requested(load(logs["impressions"]), habits, config.data, ledger)
        names_items = config.data.behaviors and config.data.events_have_item
        events = load(logs["behaviors"]) if names_items else None
        items = LoggedItems.of(impressions, events, extent.clock, config, self.scratch)
        times = impressions["time"]
        yield SettleCounts(
            ledger, pages, extremes(times), count_values(splits.buckets(times)), items
        )
        yield partition._replace(logs=logs | {"impressions": self.scratch.store(impressions)})

    def find_ranges(self, settled: SettleCounts, extent: Extent) -> list[tuple[int, int]]:
        """Those in which a split can start."""
        if not settled.times:
            return []
        data = without_days(self.plan.config.data, extent.held_back)
        return splits.uncertain_ranges(histogram(settled.buckets), max(settled.times), data)

    def count_times(self, partition: Partition, ranges: list[tuple[int, int]]) -> Stored:
        if not ranges:
            return []
        times = load(partition.logs["impressions"])["time"]
        return self.scratch.store(counted(splits.refined(times, ranges)))

    def take_whole_log(
        self, times: Stored, read: ReadCounts, settled: SettleCounts, habits: Habits, extent: Extent
    ) -> WholeLog | list[str]:
        """Or else the problems, if any are known, for which the data will be refused."""
        config, ledger = self.plan.config, Ledger()
        if not settled.times:
            return self._problems(read)
        if problems := list(varying_features(settled.items, config)):
            return problems
        tables = {}
        for source, stored in read.tables.items():
            rows = load(stored)
            if source == "items":
                read_rows, rows = len(rows), without_totals(rows, settled.items)
                ledger.set_aside(source, TOTALS, read_rows - len(rows))
            tables[source] = last_rows(rows, key=source.removesuffix("s"))
            ledger.set_aside(source, REPEATED_KEY, len(rows) - len(tables[source]))
        data, last = without_days(config.data, extent.held_back), max(settled.times)
        boundaries = splits.find_boundaries(load_sums(times, "key"), last, data)
        catalog = build_catalog(tables.get("items"), settled.items, boundaries.validation, config)
        return WholeLog(
            boundaries=boundaries,
            impressions=settled.pages.impressions,
            last_time=last,
            held_back=extent.held_back,
            clock=extent.clock,
            habits=habits,
            by_request=data.negatives > 0 or settled.pages.in_pages > settled.pages.impressions / 2,
            catalog=self.scratch.store(catalog),
            users=self.scratch.store(tables["users"]) if "users" in tables else [],
            ledger=ledger,
        )

    def write(self, partition: Partition, whole: WholeLog | list[str]) -> BlockCounts:
        if not isinstance(whole, WholeLog):
            return BlockCounts()
        logs = {source: load(stored) for source, stored in partition.logs.items()}
        config, number = self.plan.config, partition.number
        return build_partition(number, logs, whole, config, self.output, self.scratch)


def _joined(pieces: list[tuple[str, bytes]], source: str, extent: Extent) -> pl.DataFrame:
    parts = [data for name, data in pieces if name == source]
    return pl.concat(map(unpack, parts or [extent.shapes[source]]))
