"""The periods of an objective that lags: they end where its window has closed."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import polars as pl

from pipeline.config import Config
from pipeline.config.data import Data
from pipeline.config.labels import MASKED, Label
from pipeline.ingestion.counts import extremes
from pipeline.ingestion.ids import is_stranger
from pipeline.ingestion.labelling import Join
from pipeline.ingestion.splits import Boundaries, count_back
from pipeline.records import BLOCK_SPLITS, TEST, TRAIN


@dataclass(frozen=True)
class Periods:
    boundaries: Boundaries
    join: Join

    @classmethod
    def behind(cls, main: Boundaries, last_time: int, join: Join, data: Data) -> "Periods":
        """Its held-out periods are as long as the main objective's."""
        start, end = join.covered
        test = count_back(min(end, last_time) + 1, last_time + 1 - main.test, data)
        validation = count_back(test, main.test - main.validation, data)
        own = Boundaries(max(main.train, start), min(validation, main.validation), test)
        return cls(own, join)

    @property
    def is_final(self) -> pl.Expr:
        is_closed = pl.col("shown").is_between(*self.join.covered)
        return is_closed & ~is_stranger() if self.join.key == "user" else is_closed

    def holds(self, split: str) -> pl.Expr:
        return self.boundaries.holds(split) & self.is_final


def masked(impressions: pl.DataFrame, split: str, periods: dict[str, Periods]) -> pl.DataFrame:
    """A split to learn from shows only the labels of each objective's own training period."""
    shown = {key: own.holds(TRAIN) for key, own in periods.items()}
    if split not in BLOCK_SPLITS or split == TEST:
        shown = {key: own.is_final for key, own in periods.items()}
    return impressions.with_columns(
        pl.when(is_shown).then(key).otherwise(MASKED).alias(key) for key, is_shown in shown.items()
    )


@dataclass
class OutcomeCounts:
    """Of one objective, in one of its periods."""

    impressions: int = 0
    outcomes: int = 0
    unheralded: int = 0  # outcomes without the one that they are to follow
    weight: float = 0
    outcomes_weight: float = 0
    times: list[int] = field(default_factory=list)

    @classmethod
    def of(cls, rows: pl.DataFrame, label: Label) -> "OutcomeCounts":
        positives = rows.filter(pl.col(label.key) == 1)
        unheralded = int((positives[label.after] == 0).sum()) if label.after else 0
        weights = _weight(rows), _weight(positives)
        return cls(len(rows), len(positives), unheralded, *weights, extremes(rows["time"]))


def count_outcomes(
    impressions: pl.DataFrame, main: Boundaries, periods: dict[str, Periods], config: Config
) -> Iterator[tuple[str, dict[str, OutcomeCounts]]]:
    """For each further objective, by split."""
    for label in config.labels[1:]:
        holds = periods.get(label.key, main).holds
        rows = {split: impressions.filter(holds(split)) for split in BLOCK_SPLITS}
        yield label.name, {split: OutcomeCounts.of(each, label) for split, each in rows.items()}


def _weight(rows: pl.DataFrame) -> float:
    return float(rows["weight"].cast(pl.Float64).sum()) if "weight" in rows else len(rows)
