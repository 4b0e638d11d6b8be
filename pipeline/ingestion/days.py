"""The log day by day, in `data.time_zone`: what the data gate compares, and what it holds back."""

from collections import Counter
from datetime import date, datetime, time, timedelta

import polars as pl

from pipeline.config.data import Data, Exclusion
from pipeline.ingestion.reading.layout import ROW
from pipeline.ingestion.reading.rows import FILE
from pipeline.ingestion.splits import covers_its_day
from pipeline.ingestion.summary import DaySummary


def day_of(moment: pl.Expr, zone: str) -> pl.Expr:
    return moment.cast(pl.Datetime("ms", "UTC")).dt.convert_time_zone(zone).dt.date()


def day_digests(rows: pl.DataFrame, zone: str) -> Counter[date]:
    """A day's digest changes with any of its rows, but not with their order."""
    content = pl.struct(sorted(set(rows.columns) - {FILE, ROW})).hash() % 2**24
    digests = rows.group_by(key=day_of(pl.col("time"), zone)).agg(count=content.sum())
    return Counter(dict(digests.iter_rows()))


def unchanged_days(digests: dict[date, int], now: Counter[date]) -> list[date]:
    return sorted(day for day, digest in digests.items() if now.get(day) == digest)


def without_days(data: Data, days: list[date]) -> Data:
    midnights = [datetime.combine(day, time()) for day in days]
    periods = [Exclusion(start=start, end=start + timedelta(days=1)) for start in midnights]
    return data.model_copy(update={"exclude": [*data.exclude, *periods]})


def count_days(impressions: pl.DataFrame, zone: str) -> pl.DataFrame:
    shown, clicks = pl.col("shown"), pl.col("clicks")
    by_user = impressions.group_by("user", key=day_of(pl.col("time"), zone)).agg(
        shown=pl.len().cast(pl.Int64), clicks=pl.col("label").cast(pl.Int64).sum()
    )
    return by_user.group_by("key").agg(
        shown.sum(),
        clicks.sum(),
        users=pl.len().cast(pl.Int64),
        shown_squared=(shown * shown).sum(),
        clicks_squared=(clicks * clicks).sum(),
        products=(shown * clicks).sum(),
    )


def summarise_days(
    days: pl.DataFrame, digests: Counter[date], last_time: int, zone: str
) -> dict[date, DaySummary]:
    rate = pl.col("clicks") / pl.col("shown")
    scatter = pl.col("clicks_squared") - 2 * rate * pl.col("products")
    scatter += rate**2 * pl.col("shown_squared")
    days = days.with_columns(error=scatter.clip(0).sqrt() / pl.col("shown"))
    partial = {days["key"][0]}
    if not covers_its_day(last_time, zone):
        partial.add(days["key"][-1])
    return {
        day["key"]: DaySummary(
            impressions=day["shown"],
            clicks=day["clicks"],
            users=day["users"],
            click_rate_error=day["error"],
            is_whole=day["key"] not in partial,
            digest=digests[day["key"]],
        )
        for day in days.iter_rows(named=True)
    }
