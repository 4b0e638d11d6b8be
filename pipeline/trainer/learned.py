"""Which rows a training state has learned, and so which are news to it."""

from typing import NamedTuple, Self

import numpy as np
import polars as pl

from pipeline.config import Config
from pipeline.config.objectives import MAIN_LABEL
from pipeline.evaluation.blocks import read_catalog
from pipeline.records import MINUTE
from pipeline.trainer.stream.minutes import Minutes
from pipeline.trainer.stream.training_data import TrainingData

# Shares of the training split. One pass over a row teaches less than a cold start's epochs do.
_MOST_SINCE_COLD, _MOST_RELEARNED, _MOST_REDESCRIBED = 0.25, 0.25, 0.1
_PREFIX = "learned/"
_DIFFERS = pl.col("digest") != pl.col("digest_right")


class Learned(NamedTuple):
    """Of a training split. It holds only counts and hashes."""

    until: int
    cold_until: int  # where the split ended at the last cold start
    events_seen: int
    minutes: dict[str, pl.DataFrame]  # by label: minute, impressions, digest
    items: pl.DataFrame  # item, impressions, digest: of its categories and vectors

    @classmethod
    def of(cls, config: Config, data: TrainingData) -> Self:
        features = config.features_of("item").items()
        described = [f"catalog/{name}" for name, feature in features if not feature.is_number]
        shown = read_catalog(data.examples_dir).filter(pl.col("catalog_shown") > 0)
        items = shown.select(
            pl.col("item").hash().reinterpret(signed=True),
            impressions="catalog_shown",
            digest=pl.struct("item", *described).hash().reinterpret(signed=True),
        )
        train = data.train
        return cls(train.until, train.until, train.events_seen, train.minutes, items)

    def as_arrays(self) -> dict[str, np.ndarray]:
        tables = {f"minutes/{key}": table.to_numpy() for key, table in self.minutes.items()}
        tables["items"] = self.items.to_numpy()
        arrays = {"counts": np.array([self.until, self.cold_until, self.events_seen]), **tables}
        return {_PREFIX + name: values for name, values in arrays.items()}

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> Self:
        def table(name: str, key: str) -> pl.DataFrame:
            return pl.DataFrame(arrays[name], [key, "impressions", "digest"], orient="row")

        prefix = f"{_PREFIX}minutes/"
        names = (name for name in arrays if name.startswith(prefix))
        minutes = {name.removeprefix(prefix): table(name, "minute") for name in names}
        items = table(f"{_PREFIX}items", "item")
        until, cold_until, events_seen = arrays[f"{_PREFIX}counts"].tolist()
        return cls(until, cold_until, events_seen, minutes, items)

    def news_since(self, earlier: "Learned") -> Minutes:
        """The minutes that have gained rows: new ones, late ones, or ones whose window closed."""
        gained = {
            key: self._beside(earlier, key).filter(pl.col("gain") > 0) for key in self.minutes
        }
        return {key: table["minute"].to_numpy() for key, table in gained.items()}

    def last_moment(self, label: str) -> int:
        return (self.minutes[label]["minute"][-1] + 1) * MINUTE - 1

    def reason_to_start_cold(self, earlier: "Learned") -> str | None:
        """Why a state that has learned `earlier` is no start for this split."""
        if self.until < earlier.until:
            return "the live model has learned rows of the validation split"
        for key, own in self.minutes.items():
            minutes, gain = self._beside(earlier, key), pl.col("gain")
            # The first minute may have lost rows to a rolling window.
            within = minutes.filter(pl.col("minute") > own["minute"][0])
            if len(within.filter(gain <= 0, _DIFFERS)):
                return "rows that the live model has learned were corrected or removed"
            again = _share(minutes, pl.col("impressions_right").filter(gain > 0))
            if again > _MOST_RELEARNED:
                return "late rows have come for much of what the live model has learned"
        items = self.items.join(earlier.items, on="item")
        if _share(items, pl.col("impressions").filter(_DIFFERS)) > _MOST_REDESCRIBED:
            return "the categories of many items have changed"
        since_cold = pl.col("minute") > earlier.cold_until // MINUTE
        newer = _share(self.minutes[MAIN_LABEL], pl.col("impressions").filter(since_cold))
        if newer > _MOST_SINCE_COLD:
            return "a quarter of the training split is newer than the last cold start"
        return None

    def _beside(self, earlier: "Learned", label: str) -> pl.DataFrame:
        both = self.minutes[label].join(
            earlier.minutes[label], on="minute", how="full", coalesce=True
        )
        gain = pl.col("impressions") - pl.col("impressions_right")
        return both.fill_null(0).with_columns(gain=gain)


def _share(table: pl.DataFrame, impressions: pl.Expr) -> float:
    return table.select(impressions.sum() / pl.sum("impressions")).item()
