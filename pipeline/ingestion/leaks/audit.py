"""Tries every feature, on a sample of whole users, for each way in which it can leak."""

from collections.abc import Iterator
from datetime import date
from functools import cache
from itertools import islice

import polars as pl

from pipeline.ingestion.catalog import is_missing
from pipeline.ingestion.days import day_of
from pipeline.ingestion.leaks import totals
from pipeline.ingestion.leaks.giveaways import absent_from_skips, equals_the_label, gives_label_away
from pipeline.ingestion.leaks.ownership import is_fixed, names_the_item, stays_with
from pipeline.ingestion.leaks.positions import is_the_position
from pipeline.ingestion.probe import ReadingPlan
from pipeline.ingestion.reading.rows import column_of
from pipeline.ingestion.splits import Boundaries
from pipeline.ingestion.summary import Leak
from pipeline.records import BLOCK_SPLITS, DAY

SAMPLED_ROWS = 100_000
_ROWS_OF_A_USER = 2000  # the newest
_HOW = {owner: f", by its change since the {owner}'s previous row" for owner in ("user", "item")}


def first_sampled(rows: pl.DataFrame) -> pl.DataFrame:
    """The rows with the lowest `draw`, which are the same however the log is partitioned."""
    return rows.filter(pl.col("draw") <= pl.col("draw").bottom_k(SAMPLED_ROWS).max())


def users_sample(impressions: pl.DataFrame) -> pl.DataFrame:
    """`impressions` are in order of user and time."""
    newest = pl.col("user").ne_missing(pl.col("user").shift(-_ROWS_OF_A_USER))
    rows = impressions.filter(newest).with_columns(draw=pl.col("user").hash(1))
    return first_sampled(rows)


def find_leaks(
    sample: pl.DataFrame, catalog: pl.DataFrame, boundaries: Boundaries, plan: ReadingPlan
) -> Iterator[Leak]:
    """`catalog` has each split's impressions and clicks."""
    audit = _Audit(sample.sort("user", maintain_order=True), catalog, boundaries, plan)
    for name, feature in plan.config.features.items():
        if not feature.known_in_advance and (leak := audit.leak(name)):
            yield leak


def _evidence(readings: pl.DataFrame) -> str | None:
    for values in readings.drop("time", "label"):
        if evidence := gives_label_away(values, readings["label"]):
            return evidence + _HOW.get(values.name, "")
    return None


class _Audit:
    def __init__(
        self, rows: pl.DataFrame, catalog: pl.DataFrame, boundaries: Boundaries, plan: ReadingPlan
    ) -> None:
        self.catalog, self.config = catalog, plan.config
        self.from_the_log = plan.features_from("impressions")
        day = day_of(pl.col("time"), plan.config.data.time_zone)
        self.rows = rows.with_columns(pl.struct(o, day=day).hash().alias(f"{o}-day") for o in _HOW)
        # A leak may have begun lately, and a total may count only the last days.
        self.periods = [*map(boundaries.holds, BLOCK_SPLITS), pl.col("time") > pl.max("time") - DAY]
        self.boundaries, self._outcomes = boundaries, cache(self._count_outcomes)
        self.newest_splits = [BLOCK_SPLITS[first:] for first in range(len(BLOCK_SPLITS))]

    def leak(self, name: str) -> Leak | None:
        days: list[date] = []
        if evidence := self._describes_the_positive(name):
            problem = (
                f"describes the item: {evidence}. A sampled negative would keep its positive's "
                "value, and give it away. Make it `of: item`, or remove it."
            )
        elif evidence := self._is_the_position(name):
            problem = (
                f"is the item's position: {evidence}. A request has none yet, so the model would "
                "be served worse than it is gated. Move it to data.columns.position."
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
        elif evidence := self._gives_an_outcome_away(name):
            problem = f"gives {evidence}. Remove it, or log it before the impression."
        else:
            return None
        way_out = f"If it is known before the item is chosen, set features.{name}.known_in_advance."
        return Leak(feature=name, message=f"features.{name} {problem} {way_out}", days=days)

    def _describes_the_positive(self, name: str) -> str | None:
        if not self.config.data.negatives or name not in self.from_the_log:
            return None
        if self.config.features[name].of == "item":
            return None
        return names_the_item(self.rows[column_of(name)], self.rows)

    def _is_the_position(self, name: str) -> str | None:
        feature = self.config.features[name]
        if feature.of != "context":
            return None
        return is_the_position(feature.column or name, self.rows[column_of(name)], self.rows)

    def _counts_the_clicks(self, name: str) -> str | None:
        column = column_of(name)
        for owner in self._owners(name):
            source = self.catalog if self.config.features[name].of == "item" else self.rows
            values = source.select(owner, value=column).unique(owner, keep="first")
            outcomes = self._outcomes(owner)
            found = (totals.knows_the_clicks(values, counts, owner) for counts in outcomes)
            if evidence := next(filter(None, found), None):
                return evidence
            lone = self._lone_rows(owner).join(values, on=owner, maintain_order="left")
            if evidence := equals_the_label(lone["value"], lone["label"]):
                return evidence
        return None

    def _owners(self, name: str) -> Iterator[str]:
        """What the value stays with. A table of daily figures is often joined on its own day."""
        if self.config.features[name].of == "item":
            yield "item"
            return
        if name not in self.from_the_log:
            yield "user"
            return
        values = self.rows[column_of(name)]
        for owner in _HOW:
            kept = (each for each in (owner, f"{owner}-day") if stays_with(values, self.rows[each]))
            yield from islice(kept, 1)

    def _lone_rows(self, owner: str) -> pl.DataFrame:
        """Those of owners that come once. The test of totals cannot judge them."""
        if owner == "item":
            return self.rows.join(
                self.catalog.filter(all=1), on="item", how="semi", maintain_order="left"
            )
        return self.rows.filter(pl.col(owner).is_unique())

    def _count_outcomes(self, owner: str) -> list[pl.DataFrame]:
        """Over all splits, over the last two, and over the last."""
        outcomes = []
        for splits in self.newest_splits:
            if owner == "item":
                shown = pl.sum_horizontal(splits)
                clicks = pl.sum_horizontal(f"{split}_clicks" for split in splits)
                outcomes.append(totals.independent_outcomes(self.catalog, shown, clicks))
            else:
                rows = self.rows.filter(pl.any_horizontal(map(self.boundaries.holds, splits)))
                outcomes.append(totals.outcomes(rows, owner))
        return outcomes

    def _gives_label_away(self, name: str) -> str | None:
        readings = self._readings(name)
        found = (_evidence(readings.filter(period)) for period in self.periods)
        return next(filter(None, found), None) or self._left_out_of_skips(name)

    def _gives_an_outcome_away(self, name: str) -> str | None:
        """Of a further objective, as an order's value does of a purchase."""
        for label in self.config.labels[1:]:
            if evidence := _evidence(self._readings(name, label.key)):
                return f"{label.name} away: {evidence}"
        return None

    def _leaking_days(self, name: str) -> list[date]:
        """None are named when most days leak, for then the column is at fault."""
        by_day = self._readings(name).group_by(
            day=day_of(pl.col("time"), self.config.data.time_zone)
        )
        leaking = {day: bool(_evidence(rows)) for (day,), rows in by_day}
        days = sorted(day for day, leaks in leaking.items() if leaks)
        return days if len(days) < len(leaking) / 2 else []

    def _readings(self, name: str, label: str = "label") -> pl.DataFrame:
        """Each row's time and label, and what a model could read from the feature."""
        feature, column = self.config.features[name], column_of(name)
        rows = self.rows.with_columns(label=label)
        if feature.of == "item" or any(is_fixed(rows[column], rows[owner]) for owner in _HOW):
            return rows.select("time", "label")  # the test of totals is their judge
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
