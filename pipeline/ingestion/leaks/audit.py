"""Tries every feature, on a sample of whole users, for each way in which it can leak."""

from collections.abc import Iterator
from datetime import date
from functools import cached_property

import polars as pl

from pipeline.config import Config
from pipeline.ingestion.catalog import is_missing
from pipeline.ingestion.days import day_of
from pipeline.ingestion.leaks import totals
from pipeline.ingestion.leaks.giveaways import absent_from_skips, gives_label_away
from pipeline.ingestion.leaks.ownership import is_fixed, names_the_item, stays_with
from pipeline.ingestion.reading.rows import column_of
from pipeline.ingestion.splits import Boundaries
from pipeline.ingestion.summary import Leak
from pipeline.ingestion.tally import Tally, first_sampled
from pipeline.ingestion.timing import DAY
from pipeline.records import BLOCK_SPLITS

_ROWS_OF_A_USER = 2000  # the newest
_HOW = {owner: f", by its change since the {owner}'s previous row" for owner in ("user", "item")}


def tally_sample(impressions: pl.DataFrame, tally: Tally) -> None:
    """`impressions` are in order of user and time."""
    newest = pl.col("user").ne_missing(pl.col("user").shift(-_ROWS_OF_A_USER))
    rows = impressions.filter(newest).with_columns(draw=pl.col("user").hash(1))
    tally.frames["sample",] = first_sampled(rows)


def find_leaks(
    sample: pl.DataFrame, catalog: pl.DataFrame, boundaries: Boundaries, config: Config
) -> Iterator[Leak]:
    """`catalog` has each split's impressions and clicks."""
    audit = _Audit(sample.sort("user", maintain_order=True), catalog, boundaries, config)
    for name, feature in config.features.items():
        if not feature.known_in_advance and (leak := audit.leak(name)):
            yield leak


def _evidence(readings: pl.DataFrame) -> str | None:
    for values in readings.drop("time", "label"):
        if evidence := gives_label_away(values, readings["label"]):
            return evidence + _HOW.get(values.name, "")
    return None


class _Audit:
    def __init__(
        self, rows: pl.DataFrame, catalog: pl.DataFrame, boundaries: Boundaries, config: Config
    ) -> None:
        self.rows, self.catalog, self.config = rows, catalog, config
        # A leak may have begun lately, and a total may count only the last days.
        self.periods = [*map(boundaries.holds, BLOCK_SPLITS), pl.col("time") > pl.max("time") - DAY]
        self.boundaries = boundaries
        self.newest_splits = [BLOCK_SPLITS[first:] for first in range(len(BLOCK_SPLITS))]

    def leak(self, name: str) -> Leak | None:
        days: list[date] = []
        if evidence := self._describes_the_positive(name):
            problem = (
                f"describes the item: {evidence}. A sampled negative would keep its positive's "
                "value, and give it away. Make it `of: item`, or remove it."
            )
        elif evidence := self._counts_the_clicks(name):
            problem = (
                f"seems to be worked out from the clicks that it is to predict: {evidence}. "
                "Remove it, or give each row the value that it had at that time, as `of: context`."
            )
        elif evidence := self._gives_label_away(name):
            days = self._leaking_days(name)
            when = f" on {', '.join(map(str, days))}" if days else ""
            problem = (
                f"gives the label away{when}: {evidence}. "
                "Remove it, or log it before the impression."
            )
        else:
            return None
        way_out = f"If it is known before the item is chosen, set features.{name}.known_in_advance."
        return Leak(feature=name, message=f"features.{name} {problem} {way_out}", days=days)

    def _describes_the_positive(self, name: str) -> str | None:
        if not self.config.data.negatives or self.config.features[name].of == "item":
            return None
        return names_the_item(self.rows[column_of(name)], self.rows["item"], self.rows["user"])

    def _counts_the_clicks(self, name: str) -> str | None:
        column = column_of(name)
        for owner, outcomes in self._outcomes.items():
            if self.config.features[name].of == "item":
                source = self.catalog if owner == "item" else None
            else:
                source = self.rows if stays_with(self.rows[column], self.rows[owner]) else None
            if source is not None:
                values = source.select(owner, value=column).unique(owner, keep="first")
                found = (totals.knows_the_clicks(values, counts, owner) for counts in outcomes)
                if evidence := next(filter(None, found), None):
                    return evidence
        return None

    @cached_property
    def _outcomes(self) -> dict[str, list[pl.DataFrame]]:
        """Of items and of users: over all splits, over the last two, and over the last."""
        items, users = [], []
        for splits in self.newest_splits:
            clicks = pl.sum_horizontal(f"{split}_clicks" for split in splits)
            items.append(
                totals.independent_outcomes(self.catalog, pl.sum_horizontal(splits), clicks)
            )
            rows = self.rows.filter(pl.any_horizontal(map(self.boundaries.holds, splits)))
            users.append(totals.outcomes(rows, "user"))
        return {"item": items, "user": users}

    def _gives_label_away(self, name: str) -> str | None:
        readings = self._readings(name)
        found = (_evidence(readings.filter(period)) for period in self.periods)
        return next(filter(None, found), None) or self._left_out_of_skips(name)

    def _leaking_days(self, name: str) -> list[date]:
        """None are named when most days leak, for then the column is at fault."""
        by_day = self._readings(name).group_by(
            day=day_of(pl.col("time"), self.config.data.time_zone)
        )
        leaking = {day: bool(_evidence(rows)) for (day,), rows in by_day}
        days = sorted(day for day, leaks in leaking.items() if leaks)
        return days if len(days) < len(leaking) / 2 else []

    def _readings(self, name: str) -> pl.DataFrame:
        """Each row's time and label, and what a model could read from the feature."""
        feature, column, rows = self.config.features[name], column_of(name), self.rows
        if feature.of == "item":
            shown = self.catalog["all"]
            if (
                shown.filter(shown > 1).sum() > shown.sum() / 2
            ):  # then the test of totals is the judge
                return rows.select("time", "label")
            values = self.catalog.select("item", column)
            rows = rows.drop(column, strict=False).join(values, on="item", maintain_order="left")
            return rows.select("time", "label", column)
        if any(is_fixed(rows[column], rows[owner]) for owner in _HOW):
            return rows.select("time", "label")
        # A running count may include its own row.
        moves = {owner: pl.col(column).diff().over(owner).sign() for owner in _HOW}
        rows = rows.sort("time", "shown", maintain_order=True)
        return rows.select("time", "label", column, **(moves if feature.is_number else {}))

    def _left_out_of_skips(self, name: str) -> str | None:
        """An item would then have a value only if it was ever clicked."""
        feature = self.config.features[name]
        if feature.of != "item" or column_of(name) not in self.rows:
            return None
        described = self.catalog.filter(~is_missing(name, feature))
        rows = self.rows.join(described, on="item", how="semi")
        return absent_from_skips(rows.select(is_missing(name, feature)).to_series(), rows["label"])
