"""A split minute by minute, which tells a warm start what has changed since the live model."""

import numpy as np
import polars as pl

from pipeline.config.labels import MASKED
from pipeline.records import MINUTE

Minutes = dict[str, np.ndarray]  # by label: those in which it is to be learned
_COLUMNS = ("minute", "impressions", "digest")


def by_minute(impressions: pl.DataFrame, label: str) -> pl.DataFrame:
    """A digest changes with any logged row. Sampled negatives change with the catalogue."""
    logged = pl.col("sampled") == 0
    digest = pl.col("digest") * (1 + pl.col(label))
    labelled = impressions.filter(pl.col(label) != MASKED)
    return labelled.group_by(minute=pl.col("time") // MINUTE).agg(
        impressions=logged.sum(), digest=(digest * logged).sum()
    )


def summed_by_minute(parts: list[pl.DataFrame]) -> pl.DataFrame:
    none = pl.DataFrame(schema=dict.fromkeys(_COLUMNS, pl.Int64))
    return pl.concat([none, *parts], how="vertical_relaxed").group_by("minute").sum().sort("minute")
