"""A partition holds all the rows of some users."""

from datetime import date

import polars as pl

from pipeline.config.data import Data
from pipeline.ingestion.days import day_of
from pipeline.ingestion.reading.layout import ROW
from pipeline.ingestion.reading.rows import FILE, bad_rows
from pipeline.ingestion.scratch import Scratch
from pipeline.ingestion.set_aside import EXCLUDED, FAR_TIME, HELD_BACK, REPEAT, Ledger
from pipeline.ingestion.splits import excluded_periods

FURTHER_LABELS = pl.col("^label/.*$")
_MARKS = pl.col("^(label|history|label/.*)$")


def scatter(rows: pl.DataFrame, partitions: int, key: str = "user") -> dict[int, pl.DataFrame]:
    numbered = rows.with_columns(partition=pl.col(key).hash(0) % partitions)
    parts = numbered.partition_by("partition", as_dict=True, include_key=False)
    return {number: part for (number,), part in parts.items()}


def within_span(
    rows: pl.DataFrame, source: str, span: tuple[int, int], ledger: Ledger, scratch: Scratch
) -> pl.DataFrame:
    usual = rows["time"].is_between(*span, closed="left")
    strays = rows.filter(~usual)
    moments = strays["time"].cast(pl.Datetime("ms")).dt.to_string("%Y-%m-%dT%H:%M:%SZ")
    ledger.set_aside_bad(source, bad_rows(strays, FAR_TIME, moments), scratch)
    return rows.filter(usual).drop(FILE, ROW)


def usable_rows(
    rows: pl.DataFrame, source: str, data: Data, held_back: list[date], ledger: Ledger
) -> pl.DataFrame:
    """A log's rows without excluded periods and repeats, in order of user and time."""
    for period in excluded_periods(data):
        excluded = rows["time"].is_between(*period, closed="left")
        ledger.set_aside(source, EXCLUDED, int(excluded.sum()))
        rows = rows.filter(~excluded)
    if held_back:
        refused = rows.select(day_of(pl.col("time"), data.time_zone).is_in(held_back)).to_series()
        ledger.set_aside(source, HELD_BACK, int(refused.sum()))
        rows = rows.filter(~refused)
    rows = in_order(rows)
    if data.repeats == "drop":
        of_impression = ["user", "time", "item", *rows.select(_MARKS).columns]
        keys = of_impression if source == "impressions" else rows.columns
        kept = rows.filter(changes(keys))
        ledger.set_aside(source, REPEAT, len(rows) - len(kept))
        return kept
    return rows


def in_order(rows: pl.DataFrame) -> pl.DataFrame:
    """Sorts by every column, so that the order of the input leaves no trace."""
    first = [name for name in ("user", "time", "shown", "item", "label", "history") if name in rows]
    first += rows.select(FURTHER_LABELS).columns
    return rows.sort(*first, *sorted(set(rows.columns) - set(first)))


def changes(columns: list[str]) -> pl.Expr:
    """True for the first row, and for each that differs from the one before."""
    return pl.any_horizontal(pl.col(name).ne_missing(pl.col(name).shift()) for name in columns)
