"""The catalogue: every item of the item table and of the logs, with its features."""

from collections.abc import Iterator

import polars as pl
import pyarrow as pa

from pipeline.components.ingestion.reading.layout import ROW
from pipeline.components.ingestion.reading.rows import FILE, column_of
from pipeline.components.ingestion.tally import Tally, earliest_values
from pipeline.components.ingestion.writing import as_lists
from pipeline.config import Config, Feature

_PAGE_BYTES = 2**21  # Transform hands Beam each page's distinct values, so few pages are quick
_MAX_VARYING_SHARE = 0.05


def missing_value(feature: Feature) -> pl.Expr:
    return pl.lit(float("nan"), pl.Float32) if feature.is_number else pl.lit("")


def is_missing(name: str, feature: Feature) -> pl.Expr:
    return pl.col(column_of(name)) == missing_value(feature)  # in Polars, NaN equals NaN


def last_rows(table: pl.DataFrame, key: str) -> pl.DataFrame:
    """The last row for each key of a table."""
    return table.sort(FILE, ROW).unique(key, keep="last").drop(FILE, ROW)


def tally_items(log: pl.DataFrame, config: Config) -> Tally:
    """When each item of a log is first seen, and the item features that the log holds."""
    tally = Tally()
    tally.frames["first_seen",] = log.group_by("item").agg(pl.col("time").min())
    for name, feature in config.features_of("item").items():
        if column_of(name) in log.columns:
            value = pl.col(column_of(name))
            values = log.filter(~is_missing(name, feature)).select(
                "item", "time", value=value, low=value, high=value, seen=pl.lit(1, pl.Int64)
            )
            tally.frames["item_values", name] = earliest_values(values)
    return tally


def varying_features(tally: Tally, config: Config) -> Iterator[str]:
    """A message for each item feature of the logs that does not stay with its item."""
    for name in config.features_of("item"):
        if (values := tally.frames.get(("item_values", name))) is not None:
            repeated = values.filter(pl.col("seen") > 1)
            varying = repeated.filter(pl.col("low") != pl.col("high")).sort("item")
            if len(varying) > _MAX_VARYING_SHARE * len(repeated):
                item, low, high = varying.select("item", "low", "high").row(0)
                yield (
                    f"features.{name} changes for {len(varying):,} of the {len(repeated):,} items "
                    f"seen more than once: item {item!r} has {low!r} and {high!r}. "
                    "A value that changes over time needs `of: context`."
                )


def build_catalog(table: pl.DataFrame | None, tally: Tally, config: Config) -> pl.DataFrame:
    """The columns item, time (first seen), in_table and one for each feature, in order of item."""
    catalog = tally.frames["first_seen",]
    if table is None:
        table = catalog.select("item").clear()
    catalog = catalog.join(table.with_columns(in_table=True), on="item", how="full", coalesce=True)
    for name, feature in config.features_of("item").items():
        if (values := tally.frames.get(("item_values", name))) is not None:
            values = values.select("item", pl.col("value").alias(column_of(name)))
            catalog = catalog.join(values, on="item", how="left")
        catalog = catalog.with_columns(pl.col(column_of(name)).fill_null(missing_value(feature)))
    return catalog.with_columns(pl.col("in_table").fill_null(False)).sort("item")


def pages(catalog: pl.DataFrame, config: Config) -> Iterator[pa.RecordBatch]:
    """`catalog` also has the column `count`. The commonest items come first."""
    catalog = catalog.select("item", "count", *map(column_of, config.features_of("item")))
    items = max(1, len(catalog) * _PAGE_BYTES // int(catalog.estimated_size()))
    for page in catalog.sort("count", descending=True, maintain_order=True).iter_slices(items):
        columns = {"catalog_item": page["item"], "catalog_count": page["count"]}
        columns |= {f"catalog/{name}": page[column_of(name)] for name in config.features_of("item")}
        yield pa.RecordBatch.from_pydict(
            {name: as_lists(values, [0, len(page)]) for name, values in columns.items()}
        )
