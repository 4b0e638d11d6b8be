"""The first stage of ingestion: reads the files, and learns the extent of the logs."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date

import polars as pl

from pipeline.config.objectives import MAIN_OUTCOMES, is_outcomes
from pipeline.config.values import MILLISECOND
from pipeline.errors import DataError
from pipeline.frames import pack
from pipeline.ingestion import timing
from pipeline.ingestion.columns import LOGS
from pipeline.ingestion.counts import count_values, extremes, histogram
from pipeline.ingestion.days import day_digests, unchanged_days
from pipeline.ingestion.ids import (
    Spellings,
    find_spellings,
    is_stranger,
    mixed_spellings,
    with_strangers_named,
    without_forgotten,
)
from pipeline.ingestion.labelling import Join
from pipeline.ingestion.partitions import scatter
from pipeline.ingestion.probe import ReadingPlan
from pipeline.ingestion.reading.formats import CHUNK_SIZE
from pipeline.ingestion.reading.groups import typed_chunks
from pipeline.ingestion.reading.rows import InputFile
from pipeline.ingestion.scratch import Scratch, Section, Stored
from pipeline.ingestion.set_aside import FORGOTTEN, NO_USER, Ledger
from pipeline.ingestion.vector_sizes import Sizes, find_sizes, size_problems
from pipeline.records import DAY, HOUR, Clock

Piece = tuple[int, tuple[str, Section]]  # a partition's number, and some rows of one log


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
    vector_sizes: Sizes = field(default_factory=dict)
    hours: Counter[int] = field(default_factory=Counter)  # of the impressions
    digests: Counter[date] = field(default_factory=Counter)


@dataclass(frozen=True)
class Extent:
    """Which of the logs' rows are usable, and how finely they are timed."""

    spans: dict[str, tuple[int, int]]
    held_back: list[date]  # refused days that have not changed since
    clock: Clock
    shapes: dict[str, bytes]  # for partitions that get no rows of a log
    joins: dict[str, Join]  # by label, for each that has a table or a window


@dataclass(frozen=True)
class Intake:
    plan: ReadingPlan
    scratch: Scratch

    def read(self, files: list[InputFile], size: int = CHUNK_SIZE) -> Iterator[Piece | ReadCounts]:
        config, source = self.plan.config, files[0].source
        try:
            for typed, bad in typed_chunks(files, config, size):
                rows = without_forgotten(typed, config.name, self.plan.forgotten)
                counts = self._read_counts(rows, source)
                counts.ledger.read[source] += len(typed) + len(bad)
                counts.ledger.set_aside(source, FORGOTTEN, len(typed) - len(rows))
                counts.ledger.set_aside_bad(source, bad, self.scratch)
                if source not in counts.tables:
                    rows = self._with_users(rows, source, counts.ledger)
                    counts.shapes[source] = [pack(rows.clear())]
                    yield from self.pieces(rows, source, self._key(source))
                yield counts
        except DataError as error:
            yield ReadCounts(problems=[str(error)])

    def pieces(self, rows: pl.DataFrame, source: str, key: str) -> list[Piece]:
        sections = self.scratch.store_together(scatter(rows, self.plan.partitions, key))
        return [(number, (source, section)) for number, section in sections.items()]

    def _key(self, source: str) -> str:
        """By which its rows are first gathered."""
        if source == "impressions" and self.plan.joins:
            return self.plan.joins[0]
        return self.plan.join_keys.get(source, "user")

    def _read_counts(self, rows: pl.DataFrame, source: str) -> ReadCounts:
        data = self.plan.config.data
        counts = ReadCounts(spellings=find_spellings(rows) if data.float_ids is None else {})
        counts.vector_sizes = find_sizes(rows, self.plan.config)
        if source in ("items", "users"):
            counts.tables[source] = self.scratch.store(rows)
        elif "time" in rows:
            counts.times[source] = extremes(rows["time"])
            counts.days[source] = count_values(rows["time"] // DAY)
            if source == "impressions":
                counts.hours = count_values(rows["time"] // HOUR)
            if source != "behaviors":
                counts.digests = day_digests(rows, data.time_zone)
            if data.behaviors or is_outcomes(source):
                counts.times_of_day[source] = count_values(timing.times_of_day(rows["time"]))
        return counts

    def _with_users(self, rows: pl.DataFrame, source: str, ledger: Ledger) -> pl.DataFrame:
        rows = with_strangers_named(rows, self.plan.config.data)
        if self.plan.join_keys.get(source if is_outcomes(source) else MAIN_OUTCOMES) != "user":
            return rows
        joinable = rows.filter(~is_stranger())
        ledger.set_aside(source, NO_USER, len(rows) - len(joinable))
        return joinable

    def problems(self, read: ReadCounts) -> list[str]:
        config, paths = self.plan.config, self.plan.paths
        return read.problems or [
            *mixed_spellings(read.spellings, paths),
            *size_problems(read.vector_sizes, config, paths),
        ]

    def find_extent(self, read: ReadCounts) -> Extent | None:
        """None stops the later stages."""
        if self.problems(read):
            return None
        clocks = {
            name: timing.precision(histogram(read.times_of_day.get(name, Counter())))
            for name in (*LOGS, *self.plan.join_keys)
        }
        spans = {name: timing.usual_span(histogram(days)) for name, days in read.days.items()}
        spans["impressions"] = timing.without_stragglers(
            spans["impressions"], histogram(read.hours)
        )
        joins = {}
        for label in (each for each in self.plan.config.labels if each.source or each.wait):
            window, source = label.wait // MILLISECOND, label.source or "impressions"
            covered = timing.covered_by_outcomes(read.times, spans, label.source, window)
            key = self.plan.join_keys.get(source)
            joins[label.key] = Join(key, window, clocks[source].step, covered)
        return Extent(
            spans={name: spans[name] for name in LOGS if name in spans},
            held_back=unchanged_days(self.plan.refused_days, read.digests),
            clock=timing.shared_clock(*(clocks[name] for name in LOGS)),
            shapes={name: shapes[0] for name, shapes in read.shapes.items()},
            joins=joins,
        )
