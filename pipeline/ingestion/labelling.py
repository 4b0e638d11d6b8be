"""Gives impressions their labels from a table of outcomes."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import polars as pl

from pipeline.config.labels import Label
from pipeline.ingestion.counts import count_values
from pipeline.ingestion.set_aside import NO_IMPRESSION, REPEAT, UNCOVERED, WAITING, Ledger


class Join(NamedTuple):
    """Times are in milliseconds."""

    key: str | None  # impression or user, or None for a column
    window: int
    tick: int  # the outcomes' precision
    covered: tuple[int, int]  # the first and the last impression time whose outcomes are all in

    @property
    def by_id(self) -> bool:
        return self.key == "impression"


@dataclass
class LabelCounts:
    ledger: Ledger = field(default_factory=Ledger)
    # By objective, and by the seconds' next power of two.
    delays: dict[str, Counter[int]] = field(default_factory=dict)


def labelled(
    impressions: pl.DataFrame, outcomes: pl.DataFrame, label: Label, join: Join
) -> tuple[pl.DataFrame, LabelCounts]:
    """The impressions with that label, and for the main one with the time `clicked`.

    Both tables hold all the rows of some impression ids, or of some users. With no id to go by, an
    outcome belongs to the latest impression that it can have followed.
    """
    assert label.source
    keys, counts = ["impression"] if join.by_id else ["user", "item"], LabelCounts()
    shown = impressions
    if label.after and not join.by_id:
        shown = impressions.filter(pl.col(label.after) == 1)
    found = _with_impression_times(outcomes, shown.select(*keys, "time"), keys, join)
    first = found.group_by(*keys, "time").agg(outcome=pl.min("clicked"))
    counts.ledger.set_aside(label.source, NO_IMPRESSION, len(outcomes) - len(found))
    counts.ledger.set_aside(label.source, REPEAT, len(found) - len(first))
    if "time" in outcomes:
        seconds = (first["outcome"] - first["time"]).to_numpy() / 1000
        powers = pl.Series(2 ** np.ceil(np.log2(seconds.clip(1)))).cast(int)
        counts.delays[label.name] = count_values(powers)

    joined = impressions.join(first, on=[*keys, "time"], how="left")
    joined = joined.with_columns(pl.col("outcome").is_not_null().cast(pl.Int8).alias(label.key))
    return joined.rename({"outcome": "clicked"}) if label.is_main else joined.drop(
        "outcome"
    ), counts


def closed_rows(impressions: pl.DataFrame, join: Join, ledger: Ledger) -> pl.DataFrame:
    """Those whose main label can no longer change."""
    start, end = join.covered
    ledger.set_aside("impressions", UNCOVERED, int((impressions["time"] < start).sum()))
    impressions = impressions.filter(pl.col("time") >= start)
    ledger.set_aside("impressions", WAITING, int((impressions["time"] > end).sum()))
    return impressions.filter(pl.col("time") <= end)


def _with_impression_times(
    outcomes: pl.DataFrame, shown: pl.DataFrame, keys: list[str], join: Join
) -> pl.DataFrame:
    """The outcomes that have an impression, each with that one's `time`."""
    if "time" not in outcomes:  # so it is known only once the window has closed
        earliest = shown.filter(pl.col("impression") != "").group_by(keys).min()
        return outcomes.join(earliest, on=keys).with_columns(clicked=pl.col("time") + join.window)
    # An outcome that is stamped with the second may have come at its very end.
    outcomes = outcomes.select(*keys, stamp="time", clicked=pl.col("time") + join.tick - 1)
    latest = outcomes.sort("clicked").join_asof(
        shown.sort("time"), left_on="clicked", right_on="time", by=keys, check_sortedness=False
    )
    if join.by_id:  # the id is proof enough, where two clocks disagree
        earliest = shown.group_by(keys).agg(earliest=pl.min("time"))
        latest = latest.filter(pl.col("impression") != "").join(earliest, on=keys)
        latest = latest.with_columns(pl.col("time").fill_null(pl.col("earliest")))
    in_time = latest.filter(pl.col("stamp") - pl.col("time") <= join.window)
    return in_time.with_columns(clicked=pl.max_horizontal("clicked", "time"))
