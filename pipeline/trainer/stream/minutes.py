"""A split minute by minute, which tells a warm start what has changed since the live model."""

import polars as pl

MINUTE = 60_000
_COLUMNS = ("minute", "impressions", "digest")


def by_minute(impressions: pl.DataFrame) -> pl.DataFrame:
    """A digest changes with any logged row. Sampled negatives change with the catalogue."""
    logged = pl.col("sampled") == 0
    return impressions.group_by(minute=pl.col("time") // MINUTE).agg(
        impressions=logged.sum(), digest=(pl.col("digest") * logged).sum()
    )


def summed_by_minute(parts: list[pl.DataFrame]) -> pl.DataFrame:
    none = pl.DataFrame(schema=dict.fromkeys(_COLUMNS, pl.Int64))
    return pl.concat([none, *parts], how="vertical_relaxed").group_by("minute").sum().sort("minute")
