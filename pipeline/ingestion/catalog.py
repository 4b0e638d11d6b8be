"""The catalogue: every item of the item table and of the logs, with its features."""

import math
from collections.abc import Iterator

import polars as pl
import pyarrow as pa

from pipeline.config import Config, Feature
from pipeline.ingestion.reading.layout import ROW
from pipeline.ingestion.reading.rows import FILE, column_of
from pipeline.ingestion.tally import Tally, earliest_values
from pipeline.ingestion.writing import as_lists
from pipeline.records import MAX_TIME, TRAIN, Clock

_PAGE_BYTES = 2**21  # Transform hands Beam each page's distinct values, so few pages are quick
_MAX_VARYING_SHARE = 0.05


def missing_value(feature: Feature) -> pl.Expr:
    return pl.lit(float("nan"), pl.Float32) if feature.is_number else pl.lit("")


def is_missing(name: str, feature: Feature) -> pl.Expr:
    return pl.col(column_of(name)) == missing_value(feature)  # in Polars, NaN equals NaN


def last_rows(table: pl.DataFrame, key: str) -> pl.DataFrame:
    """The last row for each key of a table."""
    return table.sort(FILE, ROW).unique(key, keep="last").drop(FILE, ROW)


def tally_items(impressions: pl.DataFrame, config: Config) -> Tally:
    """When each item is first shown, and the item features that the impressions hold."""
    tally = _tally_values(impressions, "item_values", config)
    tally.frames["first_seen",] = _first_times(impressions)
    tally.frames["first_seen", "shown"] = tally.frames["first_seen",]
    return tally


def tally_event_items(
    events: pl.DataFrame, impressions: pl.DataFrame, clock: Clock, config: Config
) -> Tally:
    """The same for the behaviour log.

    An event that may follow from an impression gives no value, or having one would mean a click.
    """
    unprompted = events
    if any(column_of(name) in events.columns for name in config.features_of("item")):
        prompt = clock.cutoff(pl.col("time").min(), config.data.history_delay)
        prompts = impressions.group_by("user", "item").agg(prompt=prompt)
        unprompted = events.join(prompts, on=["user", "item"], how="left")
        unprompted = unprompted.filter((pl.col("time") < pl.col("prompt")).fill_null(True))
    tally = _tally_values(unprompted, "event_values", config)
    tally.frames["first_seen",] = _first_times(events)
    return tally


def _first_times(log: pl.DataFrame) -> pl.DataFrame:
    return log.group_by("item").agg(pl.col("time").min())


def _tally_values(log: pl.DataFrame, kind: str, config: Config) -> Tally:
    tally = Tally()
    for name, feature in config.features_of("item").items():
        if column_of(name) in log.columns:
            value = pl.col(column_of(name))
            values = log.filter(~is_missing(name, feature)).select(
                "item", "time", value=value, low=value, high=value, seen=pl.lit(1, pl.Int64)
            )
            tally.frames[kind, name] = earliest_values(values)
    return tally


def _logged_values(tally: Tally, name: str, until: int = MAX_TIME) -> pl.DataFrame | None:
    """What the logs say of one feature. From `until` on, an event describes only unshown items."""
    parts = []
    if (of_events := tally.frames.get(("event_values", name))) is not None:
        first_shown = tally.frames["first_seen", "shown"].rename({"time": "shown"})
        in_time = pl.col("time") < pl.max_horizontal(pl.col("shown").fill_null(MAX_TIME), until)
        parts.append(
            of_events.join(first_shown, on="item", how="left").filter(in_time).drop("shown")
        )
    if (of_impressions := tally.frames.get(("item_values", name))) is not None:
        parts.append(of_impressions)
    return earliest_values(pl.concat(parts)) if parts else None


def varying_features(tally: Tally, config: Config) -> Iterator[str]:
    """A message for each item feature of the logs that does not stay with its item.

    A sampled negative has no row to take a value from, so there the earliest must do.
    """
    if config.data.negatives:
        return
    for name in config.features_of("item"):
        if (values := _logged_values(tally, name)) is not None:
            repeated = values.filter(pl.col("seen") > 1)
            varying = repeated.filter(pl.col("low") != pl.col("high")).sort("item")
            if len(varying) > _MAX_VARYING_SHARE * len(repeated):
                item, low, high = varying.select("item", "low", "high").row(0)
                yield (
                    f"features.{name} changes for {len(varying):,} of the {len(repeated):,} items "
                    f"seen more than once: item {item!r} has {low!r} and {high!r}. "
                    "A value that changes over time needs `of: context`."
                )


def build_catalog(
    table: pl.DataFrame | None, tally: Tally, training_end: int, config: Config
) -> pl.DataFrame:
    """The columns item, time (first seen), in_table and one for each feature, in order of item."""
    catalog = tally.frames["first_seen",]
    if table is None:
        table = catalog.select("item").clear()
    catalog = catalog.join(table.with_columns(in_table=True), on="item", how="full", coalesce=True)
    for name, feature in config.features_of("item").items():
        if (values := _logged_values(tally, name, training_end)) is not None:
            values = values.select("item", pl.col("value").alias(column_of(name)))
            catalog = catalog.join(values, on="item", how="left")
        catalog = catalog.with_columns(pl.col(column_of(name)).fill_null(missing_value(feature)))
    return catalog.with_columns(pl.col("in_table").fill_null(False)).sort("item")


def pages(
    catalog: pl.DataFrame, tokens: dict[str, pl.DataFrame], config: Config
) -> Iterator[pa.RecordBatch]:
    """`catalog` also has its counts, and `tokens` a histogram for each categorical field.

    The commonest items come first.
    """
    columns = {f"catalog_{name}": name for name in ("item", "users", "shown")}
    columns |= {"catalog_trained": TRAIN, "catalog_clicks": f"{TRAIN}_clicks"}
    columns |= {f"catalog/{name}": column_of(name) for name in config.features_of("item")}
    catalog = catalog.sort("users", descending=True, maintain_order=True).select(**columns)
    items = max(1, len(catalog) * _PAGE_BYTES // int(catalog.estimated_size()))
    count = math.ceil(len(catalog) / items)
    for number, page in enumerate(catalog.iter_slices(items)):
        fields = page.to_dict()
        for name, histogram in tokens.items():
            share = histogram.gather_every(count, number)
            fields[f"token/{name}"] = share["key"].cast(pl.String)
            fields[f"users/{name}"] = share["count"]
        yield pa.RecordBatch.from_pydict(
            {name: as_lists(values, [0, len(values)]) for name, values in fields.items()}
        )
