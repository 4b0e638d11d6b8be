"""Counts what Transform learns from, before the test split.

An item or a category counts the users who met it. A click repeats what its user has already met,
so no count depends on a label.
"""

import string

import numpy as np
import polars as pl

from pipeline.config import Config
from pipeline.fields import own_numbers
from pipeline.ingestion.blocks.cutting import Ranges
from pipeline.ingestion.blocks.events import event_column
from pipeline.ingestion.reading.rows import column_of


def count_meetings(
    impressions: pl.DataFrame,
    events: pl.DataFrame,
    histories: Ranges,
    catalog: pl.DataFrame,
    config: Config,
) -> tuple[pl.Series, dict[str, pl.Series]]:
    """The items, and each categorical field's values, once for each user who met them.

    `histories` are the impressions' rows of `events`.
    """
    user = pl.col("user").hash()
    events = _within_reach(events, impressions, histories).with_columns(user)
    # A debut is its item's first meeting, so its negatives must not add a second to theirs.
    impressions = impressions.filter(~pl.col("debut")).with_columns(user)
    item_logs = [log.select("user", "item") for log in (impressions, events) if "item" in log]
    met = pl.concat(item_logs).unique()
    items, tokens = met["item"], {}

    described = [event_column(name) for name in config.categories if event_column(name) in catalog]
    met = met.join(catalog.select("item", *described), on="item") if described else met
    for name in config.categories:
        column = event_column(name)
        logs = (met, events) if column in met or name == "kind" else (impressions,)
        values = pl.concat(
            log.select("user", value=column) for log in logs if column in log
        ).unique()
        if name != "kind" and (separator := config.features[name].separator):
            values = _tokens(values, separator)
        tokens[name] = values["value"]
    return items, tokens


def requests_and_numbers(impressions: pl.DataFrame, config: Config) -> dict[str, pl.Series]:
    """A user once for each request, and a number once for each logged impression."""
    logged = impressions.filter(~pl.col("sampled"))
    requests = logged.filter(pl.col("user_requests") > 0).select("user", "time").unique()
    numbers = {name: _rounded(logged[column_of(name)]) for name in own_numbers(config)}
    return {"user": requests["user"]} | numbers


def _rounded(numbers: pl.Series) -> pl.Series:
    """As text, and to 16 bits, which bounds how many distinct ones a long log has."""
    fraction, exponent = np.frexp(numbers.filter(numbers.is_finite()).to_numpy())
    return pl.Series(np.ldexp(np.round(fraction * 2**16), exponent - 16)).cast(pl.String)


def _within_reach(
    events: pl.DataFrame, impressions: pl.DataFrame, histories: Ranges
) -> pl.DataFrame:
    """Each user's events, from the start of their first history to the end of their last."""
    ranges = impressions.select("user", start=histories[0], end=histories[1])
    reach = ranges.group_by("user").agg(pl.min("start"), pl.max("end"))
    events = events.with_row_index().join(reach, on="user")
    return events.filter(pl.col("index").is_between("start", "end", closed="left"))


def _tokens(values: pl.DataFrame, separator: str) -> pl.DataFrame:
    """Splits lists as the model's graph does."""
    tokens = values.with_columns(pl.col("value").str.split(separator)).explode("value")
    tokens = tokens.with_columns(pl.col("value").str.strip_chars(string.whitespace))
    return tokens.filter(pl.col("value") != "").unique()
