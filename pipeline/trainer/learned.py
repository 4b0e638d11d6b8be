"""Which rows a training state has learned, and so which are news to it."""

from typing import NamedTuple, Self

import numpy as np
import polars as pl

from pipeline.config import Config
from pipeline.evaluation.blocks import read_catalog
from pipeline.trainer.stream.minutes import MINUTE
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
    minutes: pl.DataFrame  # minute, impressions, digest
    items: pl.DataFrame  # item, impressions, digest: of its categories

    @classmethod
    def of(cls, config: Config, data: TrainingData) -> Self:
        described = [f"catalog/{n}" for n in config.features_of("item") if n in config.categories]
        shown = read_catalog(data.examples_dir).filter(pl.col("catalog_shown") > 0)
        items = shown.select(
            pl.col("item").hash().reinterpret(signed=True),
            impressions="catalog_shown",
            digest=pl.struct("item", *described).hash().reinterpret(signed=True),
        )
        train = data.train
        return cls(train.until, train.until, train.events_seen, train.minutes, items)

    def as_arrays(self) -> dict[str, np.ndarray]:
        tables = {"minutes": self.minutes.to_numpy(), "items": self.items.to_numpy()}
        arrays = {"counts": np.array([self.until, self.cold_until, self.events_seen]), **tables}
        return {_PREFIX + name: values for name, values in arrays.items()}

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> Self:
        minutes, items = (
            pl.DataFrame(arrays[f"{_PREFIX}{key}s"], [key, "impressions", "digest"], orient="row")
            for key in ("minute", "item")
        )
        until, cold_until, events_seen = arrays[f"{_PREFIX}counts"].tolist()
        return cls(until, cold_until, events_seen, minutes, items)

    def news_since(self, earlier: "Learned") -> np.ndarray:
        """The minutes that have gained rows, because they are new or because rows came late."""
        return self._beside(earlier).filter(pl.col("gain") > 0)["minute"].to_numpy()

    def reason_to_start_cold(self, earlier: "Learned") -> str | None:
        """Why a state that has learned `earlier` is no start for this split."""
        if self.until < earlier.until:
            return "the live model has learned rows of the validation split"
        minutes, gain = self._beside(earlier), pl.col("gain")
        # The first minute may have lost rows to a rolling window.
        within = minutes.filter(pl.col("minute") > self.minutes["minute"][0])
        if len(within.filter(gain <= 0, _DIFFERS)):
            return "rows that the live model has learned were corrected or removed"
        again = _share(minutes, pl.col("impressions_right").filter(gain > 0))
        if again > _MOST_RELEARNED:
            return "late rows have come for much of what the live model has learned"
        items = self.items.join(earlier.items, on="item")
        if _share(items, pl.col("impressions").filter(_DIFFERS)) > _MOST_REDESCRIBED:
            return "the categories of many items have changed"
        since_cold = pl.col("minute") > earlier.cold_until // MINUTE
        if _share(self.minutes, pl.col("impressions").filter(since_cold)) > _MOST_SINCE_COLD:
            return "a quarter of the training split is newer than the last cold start"
        return None

    def _beside(self, earlier: "Learned") -> pl.DataFrame:
        both = self.minutes.join(earlier.minutes, on="minute", how="full", coalesce=True)
        gain = pl.col("impressions") - pl.col("impressions_right")
        return both.fill_null(0).with_columns(gain=gain)


def _share(table: pl.DataFrame, impressions: pl.Expr) -> float:
    return table.select(impressions.sum() / pl.sum("impressions")).item()
