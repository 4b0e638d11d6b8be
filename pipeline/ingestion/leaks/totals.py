"""Spots a value of an item or a user that was worked out from the log's own labels.

However well a feature describes an item, the item's clicks still vary by chance. So two items
with the same value differ in their clicks by at least that noise, which each item's own rows
measure. Items that differ by less have values that knew how the chances fell.
"""

import numpy as np
import polars as pl

# The share of the noise below which a feature is refused. A user's rows are less independent.
_LEAST_NOISE = {"item": 0.9, "user": 0.7}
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
    unaided, _ = _scatter(owners.sort("shown", "order"), as_rates=True)
    by_value = owners.sort("value", "shown", "order")
    for as_rates in (False, True):
        share, is_clear = _scatter(by_value, as_rates)
        if is_clear and share < _LEAST_NOISE[owner] * min(unaided, 1):
            return (
                f"{owner}s with the same value differ in their clicks only {share:.0%} as much "
                "as chance alone would make them"
            )
    return None


def _scatter(owners: pl.DataFrame, as_rates: bool) -> tuple[float, bool]:
    """How much neighbours differ, as a share of their noise, and whether that is clearly less."""
    table = owners.select("shown", "clicks", "noise").cast(pl.Float64).to_numpy()
    shown, clicks, noise = table[: len(table) // 2 * 2].reshape(-1, 2, 3).T
    scale = shown if as_rates else shown.mean(axis=0)
    first, second = clicks / scale
    differences = (first - second) ** 2
    expected = (noise / scale**2).sum(axis=0)
    if not expected.sum():
        return 1.0, False
    shortfall = expected - differences
    variance = max(np.sum(shortfall**2), 2 * np.sum(expected**2))
    is_clear = shortfall.sum() > _CLEARLY * np.sqrt(variance)
    return differences.sum() / expected.sum(), bool(is_clear)
