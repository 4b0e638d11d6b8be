"""The slices of the test split that metrics are reported by."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from pipeline.config import Config

_MOST_VALUES = 20  # a column's commonest; the rest are reported together
_RANGES = 5  # of a column with more numbers than that
_HISTORY_SLICES = {0: "0", 4: "1 to 4", 19: "5 to 19"}
Groups = dict[str, dict[str, str]]  # by column: the slice of each value that has one


def slice_field(config: Config, name: str) -> str:
    if feature := config.features.get(name):
        return f"{'catalog' if feature.of == 'item' else feature.of}/{name}"
    return f"slice/{name}"


def column_values(table: pl.DataFrame, config: Config, name: str) -> pl.DataFrame:
    """The column `value`. An impression comes once for each value of a multi-valued feature."""
    value, feature = pl.col(slice_field(config, name)), config.features.get(name)
    if feature and feature.is_number:
        value = value.fill_nan(None).cast(pl.String).str.strip_suffix(".0").fill_null("")
    if not (feature and feature.list_separator):
        return table.with_columns(value=value)
    values = value.str.split(feature.separator).list.eval(pl.element().str.strip_chars())
    return table.with_columns(value=values.list.unique()).explode("value")


def group_values(config: Config, name: str, counts: pl.DataFrame) -> dict[str, str]:
    """Takes each `value` with its `count`. Many numbers form ranges of about equal size."""
    counts = counts.sort("count", "value", descending=[True, False])
    present = counts.filter(pl.col("value") != "")
    numbers = present["value"].cast(pl.Float64, strict=False)
    is_category = name in config.features and not config.features[name].is_number
    if is_category or len(counts) <= _MOST_VALUES or numbers.has_nulls():
        return {value: value for value in counts["value"][:_MOST_VALUES]}
    ordered = present.with_columns(number=numbers).sort("number")
    before = np.cumsum(ordered["count"].to_numpy()) - ordered["count"].to_numpy()
    ordered = ordered.with_columns(part=before * _RANGES // ordered["count"].sum())
    ends = (pl.first("value").over("part"), pl.last("value").over("part"))
    return dict(ordered.select("value", range=pl.format("{} to {}", *ends)).rows()) | {"": ""}


def slices(
    table: pl.DataFrame, config: Config, groups: Groups
) -> Iterator[tuple[tuple[str, str], pl.DataFrame]]:
    length = pl.lit("20 or more")
    for longest, label in reversed(_HISTORY_SLICES.items()):
        length = pl.when(pl.col("history_length") <= longest).then(pl.lit(label)).otherwise(length)
    labelled = {"history length": table.with_columns(value=length)}
    is_known = {
        "user": pl.col("user_requests") >= config.model.min_requests,
        "item": pl.col("catalog_users") >= config.model.min_count,
    }
    for owner, passes in is_known.items():
        known = pl.when(passes).then(pl.lit("known"))
        labelled[owner] = table.with_columns(value=known.otherwise(pl.lit("new")))
    for name, slice_of in groups.items():
        rows = column_values(table.with_row_index(), config, name)
        rows = rows.with_columns(pl.col("value").replace_strict(slice_of, default="(other)"))
        labelled[f"{name} (column)" if name in labelled else name] = rows.unique(["index", "value"])
    for name, rows in labelled.items():
        for (value,), group in rows.group_by("value"):
            yield (name, value), group
