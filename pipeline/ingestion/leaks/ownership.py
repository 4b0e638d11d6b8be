"""Whether a column of the log describes the row's item, or its user."""

import polars as pl

_MIN_PAIRS = 20
_MOSTLY = 0.5
_RARE_AGREEMENT, _TELLING = 0.02, 0.15  # for columns so varied that any agreement marks the item


def stays_with(values: pl.Series, ids: pl.Series) -> bool:
    """Whether an id that comes again comes with the same value."""
    rows = pl.DataFrame({"id": ids, "value": values}).drop_nulls()
    groups = rows.group_by("id").agg(pl.len(), pl.col("value").n_unique()).filter(pl.col("len") > 1)
    return len(groups) >= _MIN_PAIRS and (groups["value"] > 1).sum() <= 0.01 * len(groups)


def is_fixed(values: pl.Series, ids: pl.Series) -> bool:
    """Whether no id has two values, although most rows are of ids that come again.

    Such a column cannot have been written after a row's click, however well it predicts.
    """
    rows = pl.DataFrame({"id": ids, "value": values})
    return ids.is_duplicated().sum() > len(ids) / 2 and rows.n_unique() == ids.n_unique()


def names_the_item(values: pl.Series, log: pl.DataFrame) -> str | None:
    """The evidence that the value follows the item, more than it does the user or the time."""
    rows = log.select("user", "item", "time", value=values).drop_nulls()
    rows = rows.unique(["item", "user"], keep="first", maintain_order=True)
    if rows["value"].n_unique() < 2:
        return None
    by_chance = float(((rows["value"].unique_counts() / len(rows)) ** 2).sum())
    by_item, by_user = _neighbours(rows, "item"), _neighbours(rows, "user")
    by_time = rows.sort("time", "user", "item").with_columns(other=pl.col("value").shift())
    by_time = by_time.filter(pl.col("item") != pl.col("item").shift())

    def agreement(pairs: pl.DataFrame) -> float:
        if len(pairs) < _MIN_PAIRS:
            return 0
        same = int((pairs["value"] == pairs["other"]).sum()) / len(pairs)
        beyond_chance = (same - by_chance) / (1 - by_chance)
        if not values.dtype.is_numeric():
            return beyond_chance
        correlation = pairs.select(pl.corr("value", "other", method="spearman").fill_nan(0)).item()
        return max(beyond_chance, correlation)

    needed = _TELLING if by_chance < _RARE_AGREEMENT else _MOSTLY
    noise = 3 / max(len(by_item), 1) ** 0.5
    rivals = (agreement(by_user), agreement(by_time) + noise)
    if (found := agreement(by_item)) > max(needed, noise, *rivals):
        return f"different users' rows of one item agree in it {found:.0%} beyond chance"
    return None


def _neighbours(rows: pl.DataFrame, owner: str) -> pl.DataFrame:
    """Each value beside that of another row with the same owner, drawn at random."""
    rows = rows.sort(owner, pl.struct("item", "user").hash())
    pairs = rows.with_columns(other=pl.col("value").shift())
    return pairs.filter(pl.col(owner) == pl.col(owner).shift())
