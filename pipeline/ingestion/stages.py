"""The stages of ingestion as plain functions, in their order. `flow` wires them with Beam.

    read     each file            -> pieces, by user       ReadCounts   -> Extent
    label    once for each key that outcomes are joined by  LabelCounts
    tidy     each partition       -> usable rows           TidyCounts   -> Habits
    settle   each partition       -> impressions           SettleCounts -> WholeLog
    write    each partition       -> blocks                BlockCounts  -> Summary

Counts are added up by Beam. Tables are files, of which only the names travel.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import polars as pl

from pipeline.config.objectives import MAIN_LABEL
from pipeline.frames import unpack
from pipeline.ingestion import splits
from pipeline.ingestion.blocks.building import BlockCounts, Output, WholeLog, build_partition
from pipeline.ingestion.catalog import (
    LoggedItems,
    build_catalog,
    last_rows,
    varying_features,
    without_totals,
)
from pipeline.ingestion.counts import count_values, extremes, histogram
from pipeline.ingestion.days import without_days
from pipeline.ingestion.habits import GapCounts, find_habits
from pipeline.ingestion.intake import Extent, Intake, Piece, ReadCounts
from pipeline.ingestion.labelling import LabelCounts, closed_rows, labelled
from pipeline.ingestion.partitions import usable_rows, within_span
from pipeline.ingestion.periods import Periods
from pipeline.ingestion.probe import ReadingPlan
from pipeline.ingestion.requests import PageCounts, as_requested
from pipeline.ingestion.scratch import Scratch, Section, Stored, counted, load, load_sums
from pipeline.ingestion.set_aside import REPEAT, REPEATED_KEY, TOTALS, Ledger
from pipeline.ingestion.summary import Habits

Pieces = tuple[int, Iterable[tuple[str, Section]]]


class Partition(NamedTuple):
    number: int
    logs: dict[str, Stored]  # by source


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

    @property
    def intake(self) -> Intake:
        return Intake(self.plan, self.scratch)

    def label(
        self, grouped: Pieces, extent: Extent | None, key: str
    ) -> Iterator[Piece | LabelCounts]:
        """Joins the tables that go by this key, and sends the impressions on by user."""
        if extent is None:
            return
        number, pieces = grouped[0], list(grouped[1])
        tables = {source for source, its_key in self.plan.join_keys.items() if its_key == key}
        yield from ((number, piece) for piece in pieces if piece[0] not in {"impressions", *tables})
        impressions = _joined(pieces, "impressions", extent)
        for label in self.plan.config.labels:
            if label.source in tables:
                outcomes, join = _joined(pieces, label.source, extent), extent.joins[label.key]
                impressions, counts = labelled(impressions, outcomes, label, join)
                yield counts
        yield from self.intake.pieces(impressions, "impressions", "user")

    def tidy(self, grouped: Pieces, extent: Extent | None) -> Iterator[Partition | TidyCounts]:
        if extent is None:
            return
        number, pieces = grouped[0], list(grouped[1])
        counts, logs = TidyCounts(), {}
        for source, span in extent.spans.items():
            rows = _joined(pieces, source, extent)
            if source == "impressions" and MAIN_LABEL in extent.joins:
                rows = closed_rows(rows, extent.joins[MAIN_LABEL], counts.ledger)
            rows = within_span(rows, source, span, counts.ledger, self.scratch)
            rows = usable_rows(rows, source, self.plan.config.data, extent.held_back, counts.ledger)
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
            return self.intake.problems(read)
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
            periods={
                label.key: Periods.behind(boundaries, last, extent.joins[label.key], data)
                for label in config.labels
                if label.lags
            },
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


def _joined(pieces: list[tuple[str, Section]], source: str, extent: Extent) -> pl.DataFrame:
    parts = [section.load() for name, section in pieces if name == source]
    return pl.concat(parts or [unpack(extent.shapes[source])], how="diagonal")
