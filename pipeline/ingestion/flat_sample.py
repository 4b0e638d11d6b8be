"""A sample with one record for each impression, for StatisticsGen.

Its splits are the three of the data, and `days`, whose records also name their day. A missing
value is absent, a number is squashed as the model squashes it, and a vector shows its first value.
"""

from collections.abc import Iterator

import polars as pl
import pyarrow as pa

from pipeline.config import Config
from pipeline.ingestion.catalog import is_missing
from pipeline.ingestion.days import day_of
from pipeline.ingestion.reading.rows import column_of
from pipeline.ingestion.splits import Boundaries, covers_its_day
from pipeline.records import BLOCK_SPLITS, DAY, DAY_FIELD, DAYS
from pipeline.vectors import unpack_vectors

_NEWEST_DAYS = 28
ROWS_OF_A_PERIOD = 1000


def first_of_each_period(rows: pl.DataFrame) -> pl.DataFrame:
    last_draw = pl.col("draw").bottom_k(ROWS_OF_A_PERIOD).max().over("period")
    return rows.filter(pl.col("draw") <= last_draw)


def flat_sample(
    impressions: pl.DataFrame, boundaries: Boundaries, last_time: int, zone: str
) -> pl.DataFrame:
    """A last day that is not over stands for the last 24 hours, or its hours would differ."""
    time = pl.col("time")
    rows = impressions.select(
        "item",
        "time",
        "label",
        pl.col("^feature/.*$"),
        draw=pl.struct("user", "item", "shown").hash(),
    )
    day, last_day = day_of(time, zone), day_of(pl.lit(last_time), zone)
    periods = [(boundaries.holds(split), pl.lit(split)) for split in BLOCK_SPLITS]
    periods.append((day > last_day - pl.duration(days=_NEWEST_DAYS), day))
    if not covers_its_day(last_time, zone):
        periods.append(((time > last_time - DAY) & (day < last_day), last_day))
    parts = (rows.filter(kept).with_columns(period=name.cast(pl.String)) for kept, name in periods)
    return first_of_each_period(pl.concat(parts))


def flat_records(
    sample: pl.DataFrame, catalog: pl.DataFrame, sizes: dict[str, int], config: Config
) -> Iterator[tuple[str, pa.RecordBatch]]:
    """Each split's name and records."""
    of_items = [column_of(name) for name in config.features_of("item")]
    rows = sample.drop(of_items, strict=False).join(catalog.select("item", *of_items), on="item")
    for name, size in sizes.items():
        first_values = unpack_vectors(rows[column_of(name)], size)[:, 0]
        rows = rows.with_columns(pl.Series(column_of(name), first_values))
    fields = {name: _as_list(name, config) for name in config.features}
    fields["label"] = pl.concat_list(pl.col("label").cast(pl.Int64))
    rows = rows.sort("period", "draw")
    for split in BLOCK_SPLITS:
        yield split, _batch(rows.filter(period=split).select(**fields))
    fields[DAY_FIELD] = pl.concat_list(pl.col("period").cast(pl.Binary))
    yield DAYS, _batch(rows.filter(~pl.col("period").is_in(BLOCK_SPLITS)).select(**fields))


def _as_list(name: str, config: Config) -> pl.Expr:
    value, feature = pl.col(column_of(name)), config.features[name]
    if not feature.is_category:
        return pl.when(value.is_not_nan()).then(pl.concat_list(value.sign() * value.abs().log1p()))
    values = value.str.split(feature.separator) if feature.separator else pl.concat_list(value)
    return pl.when(~is_missing(name, feature)).then(values.cast(pl.List(pl.Binary)))


def _batch(records: pl.DataFrame) -> pa.RecordBatch:
    oldest = pl.CompatLevel.oldest()
    return pa.RecordBatch.from_pydict(
        {c.name: c.rechunk().to_arrow(compat_level=oldest) for c in records}
    )
