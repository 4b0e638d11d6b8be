"""The catalogue: every item of the item table and of the logs, with its features."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import polars as pl
import pyarrow as pa

from pipeline.config import Config, Feature
from pipeline.ingestion.reading.layout import ROW
from pipeline.ingestion.reading.rows import FILE, column_of
from pipeline.ingestion.scratch import Scratch, Stored, load
from pipeline.ingestion.writing import as_lists
from pipeline.records import MAX_TIME, TRAIN, VALIDATION, Clock

_PAGE_BYTES = 2**21
_MAX_VARYING_SHARE = 0.05
_TOTALS = r"(?i)^((grand |sub-?)?totals?|sum|gesamt|summe|合计|总计):?$"


def missing_value(feature: Feature) -> pl.Expr:
    return pl.lit(float("nan"), pl.Float32) if feature.is_number else pl.lit("")


def is_missing(name: str, feature: Feature) -> pl.Expr:
    return pl.col(column_of(name)) == missing_value(feature)  # in Polars, NaN equals NaN


def without_totals(items: pl.DataFrame, logged: "LoggedItems") -> pl.DataFrame:
    """A spreadsheet's row of totals is no item, unless the logs have one of that name."""
    suspects = items.filter(pl.col("item").str.contains(_TOTALS))
    if suspects.is_empty():
        return items
    totals = suspects.join(load(logged.first_shown + logged.first_events), on="item", how="anti")
    return items.join(totals, on="item", how="anti")


def last_rows(table: pl.DataFrame, key: str) -> pl.DataFrame:
    """The last row for each key of a table."""
    return table.sort(FILE, ROW).unique(key, keep="last").drop(FILE, ROW)


@dataclass
class LoggedItems:
    """When each item first comes in the logs, and the values that they give its features."""

    first_shown: Stored = field(default_factory=list)
    first_events: Stored = field(default_factory=list)
    shown_values: dict[str, Stored] = field(default_factory=dict)
    event_values: dict[str, Stored] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        impressions: pl.DataFrame,
        events: pl.DataFrame | None,
        clock: Clock,
        config: Config,
        scratch: Scratch,
    ) -> "LoggedItems":
        items = cls(scratch.store(_first_times(impressions)))
        items.shown_values = _stored_values(impressions, config, scratch)
        if events is not None:
            items.first_events = scratch.store(_first_times(events))
            if any(column_of(name) in events for name in config.features_of("item")):
                unprompted = _unprompted(events, impressions, clock, config)
                items.event_values = _stored_values(unprompted, config, scratch)
        return items

    def values(self, name: str, until: int = MAX_TIME) -> pl.DataFrame | None:
        """Of one feature. From `until` on, an event describes only items not yet shown."""
        parts = []
        if name in self.event_values:
            shown = load(self.first_shown, _first_times).rename({"time": "shown"})
            of_events = load(self.event_values[name], _earliest_values)
            in_time = pl.col("time") < pl.max_horizontal(pl.col("shown").fill_null(MAX_TIME), until)
            parts.append(of_events.join(shown, on="item", how="left").filter(in_time).drop("shown"))
        if name in self.shown_values:
            parts.append(load(self.shown_values[name], _earliest_values))
        return _earliest_values(pl.concat(parts)) if parts else None


def _unprompted(
    events: pl.DataFrame, impressions: pl.DataFrame, clock: Clock, config: Config
) -> pl.DataFrame:
    """An event that may follow from an impression gives no value, or one would mean a click."""
    prompt = clock.cutoff(pl.col("time").min(), config.data.history_delay)
    prompts = impressions.group_by("user", "item").agg(prompt=prompt)
    events = events.join(prompts, on=["user", "item"], how="left")
    return events.filter((pl.col("time") < pl.col("prompt")).fill_null(True))


def _first_times(log: pl.DataFrame) -> pl.DataFrame:
    return log.group_by("item").agg(pl.col("time").min())


def _stored_values(log: pl.DataFrame, config: Config, scratch: Scratch) -> dict[str, Stored]:
    stored = {}
    for name, feature in config.features_of("item").items():
        if column_of(name) in log.columns:
            value = pl.col(column_of(name))
            values = log.filter(~is_missing(name, feature)).select(
                "item", "time", value=value, low=value, high=value, seen=pl.lit(1, pl.Int64)
            )
            stored[name] = scratch.store(_earliest_values(values))
    return stored


def _earliest_values(values: pl.DataFrame) -> pl.DataFrame:
    """Each item's earliest value, with the range of its values and how often it was seen."""
    first = pl.col("time") == pl.col("time").min().over("item")
    return (
        values.with_columns(pl.when(first).then("value").alias("value"))
        .group_by("item")
        .agg(pl.col("time", "value", "low").min(), pl.col("high").max(), pl.col("seen").sum())
    )


def varying_features(logged: LoggedItems, config: Config) -> Iterator[str]:
    """A message for each item feature of the logs that does not stay with its item.

    A sampled negative has no row to take a value from, so there the earliest must do.
    """
    if config.data.negatives:
        return
    for name in config.features_of("item"):
        if (values := logged.values(name)) is not None:
            repeated = values.filter(pl.col("seen") > 1)
            varying = repeated.filter(pl.col("low") != pl.col("high")).sort("item")
            if len(varying) > _MAX_VARYING_SHARE * len(repeated):
                item, low, high = varying.select("item", "low", "high").row(0)
                found = "several vectors" if name in config.vectors else f"{low!r} and {high!r}"
                yield (
                    f"features.{name} changes for {len(varying):,} of the {len(repeated):,} items "
                    f"seen more than once: item {item!r} has {found}. "
                    "A value that changes over time needs `of: context`."
                )


def build_catalog(
    table: pl.DataFrame | None, logged: LoggedItems, training_end: int, config: Config
) -> pl.DataFrame:
    """The columns item, time (first seen), in_table and one for each feature, in order of item."""
    catalog = load(logged.first_shown + logged.first_events, _first_times)
    if table is None:
        table = catalog.select("item").clear()
    catalog = catalog.join(table.with_columns(in_table=True), on="item", how="full", coalesce=True)
    for name, feature in config.features_of("item").items():
        if (values := logged.values(name, training_end)) is not None:
            values = values.select("item", pl.col("value").alias(column_of(name)))
            catalog = catalog.join(values, on="item", how="left")
        catalog = catalog.with_columns(pl.col(column_of(name)).fill_null(missing_value(feature)))
    return catalog.with_columns(pl.col("in_table").fill_null(False)).sort("item")


def pages(
    catalog: pl.DataFrame, tokens: dict[str, pl.DataFrame], sizes: dict[str, int], config: Config
) -> Iterator[pa.RecordBatch]:
    """`catalog` also has its counts, and `tokens` a histogram for each tallied field.

    The commonest items come first. `sizes` are those of the vectors.
    """
    columns = {f"catalog_{name}": pl.col(name) for name in ("item", "users", "shown")}
    rates = [pl.col(TRAIN + end) + pl.col(VALIDATION + end) for end in ("", "_clicks")]
    if "weight" in catalog:
        rates = [pl.col("weight"), pl.col("clicks_weight")]
    columns |= dict(zip(("catalog_trained", "catalog_clicks"), rates, strict=True))
    columns |= {f"catalog/{name}": pl.col(column_of(name)) for name in config.features_of("item")}
    catalog = catalog.sort("users", descending=True, maintain_order=True).select(**columns)
    count = math.ceil(sum(t.estimated_size() for t in (catalog, *tokens.values())) / _PAGE_BYTES)
    items = math.ceil(len(catalog) / count)
    for number in range(count):
        page = catalog.slice(number * items, items)
        fields = page.to_dict() | {f"size/{name}": pl.Series([n]) for name, n in sizes.items()}
        for name, histogram in tokens.items():
            share = histogram.gather_every(count, number)
            fields[f"token/{name}"] = share["key"].cast(pl.String)
            fields[f"count/{name}"] = share["count"]
        yield pa.RecordBatch.from_pydict(
            {name: as_lists(values, [0, len(values)]) for name, values in fields.items()}
        )
