"""Spots a value of an item or a user that was worked out from the log's own labels.

However well a feature describes an item, the item's clicks still vary by chance. So two items
with the same value differ in their clicks by at least that noise, which each item's own rows
measure. Items that differ by less have values that knew how the chances fell.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

# The share of the noise that a feature must remove. A user's rows are less independent.
_LEAST_DROP = {"item": 0.1, "user": 0.3, "item-day": 0.1, "user-day": 0.3}
_CLEARLY = 4  # standard errors
_MOST_OWNERS = 200_000


def outcomes(rows: pl.DataFrame, owner: str) -> pl.DataFrame:
    """For each owner: `shown`, `clicks`, and `noise`, the variance of its clicks by chance."""
    requests = rows.group_by(owner, "time").agg(shown=pl.len(), clicks=pl.sum("label"))
    rate = pl.sum("clicks") / pl.sum("shown")
    scatter = ((pl.col("clicks") - pl.col("shown") * rate) ** 2).sum()
    counted = requests.group_by(owner).agg(
        pl.sum("shown", "clicks"), requests=pl.len(), scatter=scatter
    )
    noise = pl.col("scatter") * pl.col("requests") / (pl.col("requests") - 1)
    return counted.filter(pl.col("requests") > 1).select(owner, "shown", "clicks", noise=noise)


def independent_outcomes(items: pl.DataFrame, shown: pl.Expr, clicks: pl.Expr) -> pl.DataFrame:
    """The same from totals, where each impression is a chance of its own."""
    noise = clicks * (shown - clicks) / (shown - 1)
    return items.filter(shown > 1).select("item", shown=shown, clicks=clicks, noise=noise)


def knows_the_clicks(values: pl.DataFrame, counts: pl.DataFrame, owner: str) -> str | None:
    """The evidence, if there is any. `values` has the owner and `value`, and `counts` outcomes."""
    owners = counts.join(values, on=owner).with_columns(order=pl.col(owner).hash())
    owners = owners.bottom_k(_MOST_OWNERS, by="order")
    without_value, by_value = owners.sort("shown", "order"), owners.sort("value", "shown", "order")
    for as_rates in (False, True):
        unaided = min(_Scatter.of(without_value, as_rates).share, 1)
        scatter = _Scatter.of(by_value, as_rates)
        if scatter.share < unaided - _LEAST_DROP[owner] and scatter.is_clearly_below(unaided):
            return (
                f"{owner}s with the same value differ in their clicks only {scatter.share:.0%} as "
                "much as chance alone would make them"
            )
    return None


class _Scatter(NamedTuple):
    """For each pair of neighbours: their squared difference, and what chance alone gives."""

    differences: np.ndarray
    noise: np.ndarray

    @classmethod
    def of(cls, owners: pl.DataFrame, as_rates: bool) -> "_Scatter":
        table = owners.select("shown", "clicks", "noise").cast(pl.Float64).to_numpy()
        shown, clicks, noise = table[: len(table) // 2 * 2].reshape(-1, 2, 3).T
        scale = shown if as_rates else shown.mean(axis=0)
        first, second = clicks / scale
        return cls((first - second) ** 2, (noise / scale**2).sum(axis=0))

    @property
    def share(self) -> float:
        return self.differences.sum() / self.noise.sum() if self.noise.any() else 1.0

    def is_clearly_below(self, share: float) -> bool:
        expected = share * self.noise
        shortfall = expected - self.differences
        variance = max(np.sum(shortfall**2), 2 * np.sum(expected**2))
        return bool(shortfall.sum() > _CLEARLY * np.sqrt(variance))
