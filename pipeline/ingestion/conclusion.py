"""The last step: writes the catalogue and the set-aside file, and sums up or refuses."""

import polars as pl
from apache_beam.io.filesystems import FileSystems

from pipeline.config import Config
from pipeline.errors import DataError
from pipeline.ingestion.blocks.building import Output, Overview
from pipeline.ingestion.blocks.early_clicks import early_click_problem
from pipeline.ingestion.catalog import is_missing, pages
from pipeline.ingestion.days import summarise_days
from pipeline.ingestion.flat_sample import flat_records
from pipeline.ingestion.leaks.audit import find_leaks
from pipeline.ingestion.probe import Plan
from pipeline.ingestion.reading.rows import FILE
from pipeline.ingestion.set_aside import NOT_BAD, advice, write_set_aside
from pipeline.ingestion.summary import (
    SET_ASIDE_FILE,
    SourceSummary,
    SplitSummary,
    Summary,
)
from pipeline.ingestion.tally import MAX_LISTED_ROWS, Tally
from pipeline.ingestion.timing import DAY
from pipeline.ingestion.writing import write_records
from pipeline.records import BLOCK_SPLITS, CATALOG, TRAIN

_WORTH_A_NOTE = 0.01


def conclude(tally: Tally, overview: Overview | None, plan: Plan, output: Output) -> Summary:
    config = plan.config
    listing = FileSystems.join(output.summary_dir, SET_ASIDE_FILE)
    write_set_aside(listing, tally.frames.get(("bad",)), plan.files)
    if tally.problems:
        raise DataError(tally.problems[0])
    for source in config.data.sources:
        _refuse_many_bad_rows(tally, source, plan, listing)
    if overview is None or not tally.counts["all", "impressions"]:
        reasons = ", ".join(f"{why} ({n:,})" for why, n in tally.reasons("impressions").items())
        raise DataError(f"data.impressions: every row was set aside: {reasons}.")
    if problem := early_click_problem(tally, overview.clock, config):
        raise DataError(problem)

    catalog = overview.catalog
    clicks = [f"{split}_clicks" for split in BLOCK_SPLITS]
    for name in ("all", "users", "shown", *BLOCK_SPLITS, *clicks):
        counts = tally.histogram(f"items/{name}").select(
            pl.col("key").cast(pl.String).alias("item"), pl.col("count").alias(name)
        )
        catalog = catalog.join(counts, on="item", how="left", maintain_order="left")
        catalog = catalog.with_columns(pl.col(name).fill_null(0))
    if output.split_dirs:
        tokens = {name: tally.histogram(f"tokens/{name}") for name in config.categories}
        write_records(output.split_dirs[CATALOG], 0, pages(catalog, tokens, config))
        for split in BLOCK_SPLITS:
            if not tally.counts[split, "impressions"]:
                write_records(output.split_dirs[split], 0, [])
    if output.sample_dirs:
        for split, records in flat_records(tally.frames["flat_sample",], catalog, config):
            write_records(output.sample_dirs[split], 0, [records])
    return _summary(tally, catalog, overview, plan)


def _refuse_many_bad_rows(tally: Tally, source: str, plan: Plan, listing: str) -> None:
    bad = {reason: n for reason, n in tally.reasons(source).items() if reason not in NOT_BAD}
    count, read = sum(bad.values()), tally.counts["read", source]
    limit = plan.config.data.max_bad_share
    if count <= limit * read:
        return
    reason = max(bad, key=lambda reason: bad[reason])
    numbers = [file.number for file in plan.files if file.source == source]
    rows = tally.frames["bad",].filter(pl.col(FILE).is_in(numbers), reason=reason)
    example = "".join(
        f", as in {plan.files[file].layout.path}, row {row}" + (f": {value!r}" if value else "")
        for file, row, _, value in rows.head(1).iter_rows()
    )
    raise DataError(
        f"data.{source}: {count:,} of {read:,} rows are bad ({count / read:.2%}), more than "
        f"data.max_bad_share ({limit:g}) allows. The commonest reason is {reason!r} "
        f"({bad[reason]:,}){example}.{advice(reason)} The bad rows are listed in {listing}."
    )


def _summary(tally: Tally, catalog: pl.DataFrame, overview: Overview, plan: Plan) -> Summary:
    config, counts = plan.config, tally.counts
    impressions = counts["all", "impressions"]
    joined = {"items": _total(catalog, "all", pl.col("in_table")), "users": counts["joined_users",]}
    sources = {
        name: SourceSummary(
            files=sum(file.source == name for file in plan.files),
            rows_read=counts["read", name],
            rows_used=counts["read", name] - sum(tally.reasons(name).values()),
            set_aside=tally.reasons(name),
        )
        for name in config.data.sources
    }
    notes = list(plan.notes)
    if len(tally.frames.get(("bad",), ())) == MAX_LISTED_ROWS:
        notes.append(f"{SET_ASIDE_FILE} lists only the first {MAX_LISTED_ROWS:,} bad rows.")
    if overview.clock.step == DAY:
        notes.append("A log is timed to the day, so a history holds only earlier days' events.")
    if overview.held_back:
        notes.append(
            f"Left out {', '.join(map(str, overview.held_back))}, which the data gate refused. "
            "Mend the rows, name the days in data.exclude, or run once with --accept-changes."
        )
    for name in plan.features_from_events:
        missing = _total(catalog, "all", is_missing(name, config.features[name]))
        if missing > impressions * _WORTH_A_NOTE:
            notes.append(
                f"features.{name} is missing for {missing / impressions:.0%} of impressions. An "
                "event that follows its user's impression of an item cannot describe that item, "
                "since only clicked items would have a value. Put the column in an item table."
            )
    return Summary(
        impressions=impressions,
        clicks=counts["all", "clicks"],
        users=counts["all", "users"],
        items=int((catalog["all"] > 0).sum()),
        first_time=tally.lowest["all",],
        last_time=tally.highest["all",],
        skipped_rows=sum(sources["impressions"].set_aside.values()),
        events=counts["events",],
        clock_step=overview.clock.step,
        clock_phase=overview.clock.phase,
        sources=sources,
        splits={split: _split_summary(split, tally, catalog, config) for split in BLOCK_SPLITS},
        join_shares={name: n / impressions for name, n in joined.items() if name in sources},
        session_lengths=dict(tally.histogram("session_lengths").iter_rows()),
        event_gaps=dict(tally.histogram("event_gaps").iter_rows()),
        notes=notes,
        time_zone=config.data.time_zone,
        days=summarise_days(tally, config.data.time_zone),
        held_back=overview.held_back,
        habits=overview.habits,
        pages=counts["pages",],
        in_pages=counts["in_pages",],
        same_moment="by request" if overview.by_request else "looking ahead",
        features_from_events=plan.features_from_events,
        leaks=list(find_leaks(tally.frames["sample",], catalog, overview.boundaries, plan)),
    )


def _split_summary(split: str, tally: Tally, catalog: pl.DataFrame, config: Config) -> SplitSummary:
    names = ("impressions", "clicks", "users", "empty_histories", "new_users")
    return SplitSummary(
        **{name: tally.counts[split, name] for name in names},
        first_time=tally.lowest.get((split,)),
        last_time=tally.highest.get((split,)),
        new_items=_total(catalog, split, pl.col(TRAIN) == 0),
        empty_values={
            name: _total(catalog, split, is_missing(name, feature))
            if feature.of == "item"
            else tally.counts[split, "empty", name]
            for name, feature in config.features.items()
        },
    )


def _total(catalog: pl.DataFrame, column: str, where: pl.Expr) -> int:
    return catalog.select(pl.col(column).filter(where).sum()).item()
