"""The last step: writes the catalogue and the set-aside file, and sums up or refuses."""

from collections.abc import Iterator

import polars as pl
from apache_beam.io.filesystems import FileSystems

from pipeline.config import Config
from pipeline.errors import DataError
from pipeline.fields import tallied_fields
from pipeline.ingestion.blocks.building import BlockCounts, ImpressionCounts, Output, WholeLog
from pipeline.ingestion.blocks.early_clicks import early_click_problem
from pipeline.ingestion.catalog import is_missing, pages
from pipeline.ingestion.counts import summed
from pipeline.ingestion.days import summarise_days
from pipeline.ingestion.flat_sample import first_of_each_period, flat_records
from pipeline.ingestion.intake import ReadCounts
from pipeline.ingestion.labelling import LabelCounts
from pipeline.ingestion.leaks.audit import find_leaks, first_sampled
from pipeline.ingestion.periods import OutcomeCounts
from pipeline.ingestion.probe import ReadingPlan
from pipeline.ingestion.reading.rows import FILE
from pipeline.ingestion.scratch import load, load_sums
from pipeline.ingestion.set_aside import MAX_LISTED_ROWS, NOT_BAD, Ledger, advice, write_set_aside
from pipeline.ingestion.stages import SettleCounts, Stages, TidyCounts
from pipeline.ingestion.summary import (
    SET_ASIDE_FILE,
    JoinSummary,
    PeriodSummary,
    SourceSummary,
    SplitSummary,
    Summary,
)
from pipeline.ingestion.writing import write_records
from pipeline.records import BLOCK_SPLITS, CATALOG, DAY, TRAIN

_WORTH_A_NOTE = 0.01


def conclude(
    stages: Stages,
    whole: WholeLog | list[str],
    read: ReadCounts,
    tidied: TidyCounts,
    settled: SettleCounts,
    written: BlockCounts,
    *of_each_join: LabelCounts,
) -> Summary:
    labelled = summed(LabelCounts, of_each_join)
    plan, output, config = stages.plan, stages.output, stages.plan.config
    with_ledgers = [read, labelled, tidied, settled, written, whole]
    ledger = summed(Ledger, (each.ledger for each in with_ledgers if hasattr(each, "ledger")))
    bad_rows, listing = (
        ledger.first_bad_rows(),
        FileSystems.join(output.summary_dir, SET_ASIDE_FILE),
    )
    write_set_aside(listing, bad_rows, plan.paths)
    if isinstance(whole, list) and whole:
        raise DataError(min(whole))
    for source in config.sources:
        _refuse_many_bad_rows(ledger, bad_rows, source, plan, listing)
    if isinstance(whole, list) or not written.logged.impressions:
        reasons = ", ".join(f"{why} ({n:,})" for why, n in ledger.reasons("impressions").items())
        raise DataError(f"data.impressions: every row was set aside: {reasons}.")
    if written.leads:
        problem = early_click_problem(load_sums(written.leads, "key"), whole.clock, config)
        if problem:
            raise DataError(problem)

    catalog = _with_counts(load(whole.catalog), written)
    sizes = {name: min(read.vector_sizes[name]) for name in config.vectors}
    _write_the_rest(catalog, written, sizes, config, output)
    if output.profiles and whole.users:
        output.profiles.publish(load(whole.users).select("user", pl.col("^feature/.*$")))
    logged, zone = written.logged, config.data.time_zone
    joined = {"items": _total(catalog, "all", pl.col("in_table")), "users": written.in_user_table}
    sample = load(written.users_sample, first_sampled)
    return Summary(
        impressions=logged.impressions,
        clicks=logged.clicks,
        users=logged.users,
        items=int((catalog["all"] > 0).sum()),
        first_time=min(logged.times),
        last_time=max(logged.times),
        skipped_rows=sum(ledger.reasons("impressions").values()),
        events=written.sessions.events,
        clock_step=whole.clock.step,
        clock_phase=whole.clock.phase,
        sources={name: _source_summary(name, ledger, plan) for name in config.sources},
        splits={n: _split_summary(n, written.splits[n], catalog, config) for n in BLOCK_SPLITS},
        join_shares={n: joined[n] / logged.impressions for n in joined if n in config.sources},
        session_lengths=dict(sorted(written.sessions.lengths.items())),
        event_gaps=dict(sorted(written.sessions.gaps.items())),
        notes=list(_notes(len(bad_rows), catalog, whole, plan)),
        time_zone=zone,
        days=summarise_days(load_sums(written.days, "key"), read.digests, max(logged.times), zone),
        held_back=whole.held_back,
        habits=whole.habits,
        pages=settled.pages.pages,
        in_pages=settled.pages.in_pages,
        same_moment="by request" if whole.by_request else "looking ahead",
        features_from_events=plan.features_from_events,
        joins=dict(_join_summaries(labelled, plan)),
        objectives={
            name: {split: _period_summary(counts) for split, counts in splits.items()}
            for name, splits in written.outcomes.items()
        },
        vector_sizes=sizes,
        leaks=list(find_leaks(sample, catalog, whole.boundaries, plan)),
    )


def _with_counts(catalog: pl.DataFrame, written: BlockCounts) -> pl.DataFrame:
    counts = load_sums(written.items, "name", "key")
    for name in ("all", "users", "shown", *BLOCK_SPLITS, *(f"{s}_clicks" for s in BLOCK_SPLITS)):
        column = counts.filter(name=name).select(pl.col("count").alias(name), item="key")
        catalog = catalog.join(column, on="item", how="left", maintain_order="left")
        catalog = catalog.with_columns(pl.col(name).fill_null(0))
    if written.weights:
        weights = load_sums(written.weights, "item").cast({pl.Float64: pl.Float32})
        catalog = catalog.join(weights, on="item", how="left", maintain_order="left")
        catalog = catalog.with_columns(pl.col("weight", "clicks_weight").fill_null(0))
    return catalog


def _write_the_rest(
    catalog: pl.DataFrame,
    written: BlockCounts,
    sizes: dict[str, int],
    config: Config,
    output: Output,
) -> None:
    if output.split_dirs:
        counts = load_sums(written.tokens, "name", "key")
        tokens = {name: counts.filter(name=name) for name in tallied_fields(config)}
        write_records(output.split_dirs[CATALOG], pages(catalog, tokens, sizes, config))
        for split, shown in written.splits.items():
            if not shown.impressions:
                write_records(output.split_dirs[split], [])
    if output.sample_dirs:
        sample = load(written.flat_sample, first_of_each_period)
        for split, records in flat_records(sample, catalog, sizes, config):
            write_records(output.sample_dirs[split], [records])


def _refuse_many_bad_rows(
    ledger: Ledger, bad_rows: pl.DataFrame, source: str, plan: ReadingPlan, listing: str
) -> None:
    bad = {reason: n for reason, n in ledger.reasons(source).items() if reason not in NOT_BAD}
    count, read = sum(bad.values()), ledger.read[source]
    limit = plan.config.data.max_bad_share
    if count <= limit * read:
        return
    reason = max(bad, key=lambda reason: bad[reason])
    rows = bad_rows.filter(pl.col(FILE).is_in(plan.numbers[source]), reason=reason)
    example = "".join(
        f", as in {plan.paths[file]}, row {row}" + (f": {value!r}" if value else "")
        for file, row, _, value in rows.head(1).iter_rows()
    )
    raise DataError(
        f"{plan.config.key_of(source)}: {count:,} of {read:,} rows are bad "
        f"({count / read:.2%}), more than "
        f"data.max_bad_share ({limit:g}) allows. The commonest reason is {reason!r} "
        f"({bad[reason]:,}){example}.{advice(reason)} The bad rows are listed in {listing}."
    )


def _notes(
    listed_rows: int, catalog: pl.DataFrame, whole: WholeLog, plan: ReadingPlan
) -> Iterator[str]:
    yield from plan.notes
    if listed_rows == MAX_LISTED_ROWS:
        yield f"{SET_ASIDE_FILE} lists only the first {MAX_LISTED_ROWS:,} bad rows."
    if whole.clock.step == DAY:
        yield "A log is timed to the day, so a history holds only earlier days' events."
    if whole.held_back:
        yield (
            f"Left out {', '.join(map(str, whole.held_back))}, which the data gate refused. "
            "Mend the rows, name the days in data.exclude, or run once with --accept-changes."
        )
    for name in plan.features_from_events:
        missing = _total(catalog, "all", is_missing(name, plan.config.features[name]))
        if (share := missing / int(catalog["all"].sum())) > _WORTH_A_NOTE:
            yield (
                f"features.{name} is missing for {share:.0%} of impressions. An "
                "event that follows its user's impression of an item cannot describe that item, "
                "since only clicked items would have a value. Put the column in an item table."
            )


def _source_summary(source: str, ledger: Ledger, plan: ReadingPlan) -> SourceSummary:
    return SourceSummary(
        files=len(plan.numbers[source]),
        rows_read=ledger.read[source],
        rows_used=ledger.read[source] - sum(ledger.reasons(source).values()),
        set_aside=ledger.reasons(source),
    )


def _join_summaries(labelled: LabelCounts, plan: ReadingPlan) -> Iterator[tuple[str, JoinSummary]]:
    for label in plan.config.labels:
        if label.source:
            delays = dict(sorted(labelled.delays.get(label.name, {}).items()))
            by_id = plan.join_keys[label.source] == "impression"
            yield label.source, JoinSummary(by_id=by_id, delays=delays)


def _period_summary(counts: OutcomeCounts) -> PeriodSummary:
    return PeriodSummary(
        impressions=counts.impressions,
        outcomes=counts.outcomes,
        unheralded=counts.unheralded,
        rate=counts.outcomes_weight / (counts.weight or 1),
        first_time=min(counts.times, default=None),
        last_time=max(counts.times, default=None),
    )


def _split_summary(
    split: str, counts: ImpressionCounts, catalog: pl.DataFrame, config: Config
) -> SplitSummary:
    return SplitSummary(
        impressions=counts.impressions,
        clicks=counts.clicks,
        users=counts.users,
        first_time=min(counts.times, default=None),
        last_time=max(counts.times, default=None),
        empty_histories=counts.empty_histories,
        new_users=counts.new_users,
        new_items=_total(catalog, split, pl.col(TRAIN) == 0),
        empty_values={
            name: _total(catalog, split, is_missing(name, feature))
            if feature.of == "item"
            else counts.empty_values[name]
            for name, feature in config.features.items()
        },
    )


def _total(catalog: pl.DataFrame, column: str, where: pl.Expr) -> int:
    return catalog.select(pl.col(column).filter(where).sum()).item()
