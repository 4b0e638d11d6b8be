"""The steps of ingestion as plain functions, in their order. `flow` wires them with Beam."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date

import polars as pl

from pipeline.errors import DataError
from pipeline.frames import pack, unpack
from pipeline.ingestion import splits, timing
from pipeline.ingestion.blocks.building import Output, Overview, build_partition
from pipeline.ingestion.catalog import (
    build_catalog,
    last_rows,
    tally_event_items,
    tally_items,
    varying_features,
)
from pipeline.ingestion.days import tally_digests, unchanged_days, without_days
from pipeline.ingestion.habits import find_habits, tally_habits
from pipeline.ingestion.partitions import scatter, usable_rows
from pipeline.ingestion.probe import LOGS, Plan
from pipeline.ingestion.reading.formats import CHUNK_SIZE, read_chunks
from pipeline.ingestion.reading.rows import InputFile, type_rows
from pipeline.ingestion.requests import as_requested
from pipeline.ingestion.set_aside import REPEATED_KEY
from pipeline.ingestion.summary import Habits
from pipeline.ingestion.tally import Tally, merge
from pipeline.records import Clock

Piece = tuple[int, tuple[str, bytes]]  # a partition's number, and some rows of one log
Partition = tuple[int, dict[str, bytes]]  # its number, and its usable rows of each log
_STILL_NEEDED = [("bad",), ("histogram", "digests")]


@dataclass(frozen=True)
class Survey:
    """What reading showed."""

    spans: dict[str, tuple[int, int]]
    held_back: list[date]  # refused days that have not changed since
    clock: Clock
    shapes: dict[str, bytes]  # each log with no rows, for partitions that get none


@dataclass(frozen=True)
class SoFar:
    overview: Overview | None  # None if the data will be refused
    tally: Tally  # all that has been counted, less what only the overview needed


def read_file(file: InputFile, plan: Plan, size: int = CHUNK_SIZE) -> Iterator[Piece | Tally]:
    try:
        for chunk in read_chunks(file.layout, size):
            rows, bad = type_rows(chunk, file, plan.config)
            tally = Tally()
            tally.counts["read", file.source] += len(chunk)
            tally.set_aside_bad(file.source, bad)
            if file.source in LOGS:
                tally.frames["table", file.source] = rows.clear()
                tally.count_values(f"days/{file.source}", rows["time"] // timing.DAY)
                if file.source == "impressions":
                    tally.count_values("hours", rows["time"] // timing.HOUR)
                    tally_digests(rows, plan.config.data.time_zone, tally)
                if plan.config.data.behaviors:
                    tally.count_values(f"of_day/{file.source}", timing.times_of_day(rows["time"]))
                for number, data in scatter(rows, plan.partitions):
                    yield number, (file.source, data)
            else:
                tally.frames["table", file.source] = rows
            yield tally
    except DataError as error:
        yield Tally(problems=[str(error)])


def survey_logs(read: Tally, plan: Plan) -> Survey | None:
    """None stops the later steps."""
    if read.problems:
        return None
    logs = [name for name in LOGS if name in plan.config.data.sources]
    clocks = [timing.precision(read.histogram(f"of_day/{name}")) for name in LOGS]
    spans = {name: timing.usual_span(read.histogram(f"days/{name}")) for name in logs}
    spans["impressions"] = timing.without_stragglers(spans["impressions"], read.histogram("hours"))
    return Survey(
        spans=spans,
        held_back=unchanged_days(plan.refused_days, read),
        clock=timing.shared_clock(*clocks),
        shapes={name: pack(read.frames["table", name]) for name in logs},
    )


def tidy_partition(
    grouped: tuple[int, Iterable[tuple[str, bytes]]], survey: Survey | None, plan: Plan
) -> Iterator[Partition | Tally]:
    if survey is None:
        return
    number, pieces = grouped[0], [*survey.shapes.items(), *grouped[1]]
    logs = {}
    for source, span in survey.spans.items():
        tally = Tally()
        rows = pl.concat(unpack(data) for name, data in pieces if name == source)
        rows = usable_rows(rows, source, span, plan.config.data, survey.held_back, tally)
        if source == "impressions":
            tally_habits(rows, tally)
        yield tally
        logs[source] = pack(rows)
    yield number, logs


def learn_habits(tidied: Tally, plan: Plan) -> Habits:
    return find_habits(tidied, plan.config.data)


def settle_partition(
    partition: Partition, habits: Habits, survey: Survey, plan: Plan
) -> Iterator[Partition | Tally]:
    """From rows to impressions, each with the time of its request."""
    (number, logs), config, tally = partition, plan.config, Tally()
    impressions = as_requested(unpack(logs["impressions"]), habits, config.data, tally)
    tally.note_range("usable", impressions["time"])
    tally.count_values("buckets", splits.buckets(impressions["time"]))
    yield tally
    yield tally_items(impressions, config)
    if config.data.behaviors and config.data.events_have_item:
        yield tally_event_items(unpack(logs["behaviors"]), impressions, survey.clock, config)
    yield number, logs | {"impressions": pack(impressions)}


def find_ranges(settled: Tally, survey: Survey, plan: Plan) -> list[tuple[int, int]]:
    if (last := settled.highest.get(("usable",))) is None:
        return []
    data = without_days(plan.config.data, survey.held_back)
    return splits.uncertain_ranges(settled.histogram("buckets"), last, data)


def count_times(partition: Partition, ranges: list[tuple[int, int]]) -> Tally:
    tally = Tally()
    if ranges:
        times = pl.read_ipc_stream(partition[1]["impressions"], columns=["time"])["time"]
        tally.count_values("times", splits.refined(times, ranges))
    return tally


def take_overview(
    times: Tally, read: Tally, tidied: Tally, settled: Tally, survey: Survey | None, plan: Plan
) -> SoFar:
    config, tally = plan.config, merge([read, tidied, settled])
    overview = None
    tally.problems += varying_features(tally, config)
    if survey and ("usable",) in tally.highest and not tally.problems:
        tables = {}
        for source, key in (("items", "item"), ("users", "user")):
            if (table := tally.frames.get(("table", source))) is not None:
                tables[source] = last_rows(table, key)
                tally.set_aside(source, REPEATED_KEY, len(table) - len(tables[source]))
        first_seen = tally.frames["first_seen",]
        last = tally.highest["usable",]
        data = without_days(config.data, survey.held_back)
        boundaries = splits.find_boundaries(times.histogram("times"), last, data)
        overview = Overview(
            boundaries,
            last,
            survey.held_back,
            survey.clock,
            find_habits(tally, config.data),
            config.data.negatives > 0 or tally.counts["in_pages",] > tally.counts["requested",] / 2,
            build_catalog(tables.get("items"), tally, boundaries.validation, config),
            first_seen.sort("time", "item") if config.data.negatives else first_seen.clear(),
            tables.get("users"),
        )
    tally.frames = {key: tally.frames[key] for key in _STILL_NEEDED if key in tally.frames}
    return SoFar(overview, tally)


def write_partition(partition: Partition, so_far: SoFar, plan: Plan, output: Output) -> Tally:
    if so_far.overview is None:
        return Tally()
    logs = {source: unpack(data) for source, data in partition[1].items()}
    return build_partition(partition[0], logs, so_far.overview, plan.config, output)
