"""Spots a column that is written after its impression, and so gives the label away."""

import polars as pl

_MAX_AUC = 0.9  # more than whole models reach on clicks
_MAX_AUC_OF_AN_OWNER = 0.97  # an honest feature of an item can be very strong
_MIN_ROWS = 30
_MIN_SHARE = 0.02  # of the clicks, for a single value to matter
_RARER = 20  # times fewer skips than usual
_BINS = 32


def gives_label_away(values: pl.Series, labels: pl.Series) -> str | None:
    """The evidence, if there is any."""
    rows = _rows(values, labels)
    rate = rows.select(pl.col("label").mean()).item()
    if len(rows) < 2 * _MIN_ROWS or rate in (0, 1):
        return None
    if (auc := _held_out_auc(rows, rate)) > _MAX_AUC:
        return f"alone it predicts the label with an AUC of {auc:.2f}"

    def nearly_all_clicks(clicks: pl.Expr, count: pl.Expr) -> pl.Expr:
        skips_expected = count * (1 - rate)
        enough = (count >= _MIN_ROWS) & (skips_expected >= _MIN_ROWS / 2)
        return enough & (count - clicks < skips_expected / _RARER)

    by_value = rows.group_by("key").agg(clicks=pl.sum("label"), count=pl.len())
    by_value = by_value.sort("count", "key", descending=[True, False])
    sure = nearly_all_clicks(pl.col("clicks"), pl.col("count"))
    for clicks, count in by_value[1:].select(pl.sum("clicks", "count")).filter(sure).iter_rows():
        return f"{clicks / count:.0%} of the rows where it is not {by_value['key'][0]!r} are clicks"
    common = pl.col("clicks") > _MIN_SHARE * pl.sum("clicks")
    for key, clicks, count in by_value.filter(sure & common).iter_rows():
        return f"{clicks / count:.0%} of the rows where it is {key!r} are clicks"
    return None


def equals_the_label(values: pl.Series, labels: pl.Series) -> str | None:
    """For the rows of items or users that come once, whose total is their label."""
    rows = _rows(values, labels)
    rate = rows.select(pl.col("label").mean()).item()
    if len(rows) < 2 * _MIN_ROWS or (auc := _held_out_auc(rows, rate)) <= _MAX_AUC_OF_AN_OWNER:
        return None
    return f"where an id comes only once, it predicts the label with an AUC of {auc:.2f}"


def absent_from_skips(is_missing: pl.Series, labels: pl.Series) -> str | None:
    """The evidence that a value which exists is left out only where there was no click."""
    expected = int(labels.sum()) * int(is_missing.sum()) / max(len(labels), 1)
    if expected >= _MIN_ROWS and labels.filter(is_missing).sum() < expected / _RARER:
        return "it is empty only on rows that were not clicked"
    return None


def _rows(values: pl.Series, labels: pl.Series) -> pl.DataFrame:
    """The columns key and label. Numbers with many values are keyed by their quantile."""
    numbers, keys = values.cast(pl.Float64, strict=False), values.cast(pl.String)
    if numbers.count() == values.count() and values.n_unique() > _BINS:
        number = pl.first().fill_nan(None)
        quantile = number.rank("min").cast(pl.Int64) * _BINS // len(values)
        lowest = numbers.to_frame().select(number.min().over(quantile)).to_series()
        keys = lowest.round_sig_figs(6).cast(pl.String) + " or a little more"
    return pl.DataFrame({"key": keys.fill_null(""), "label": labels.cast(pl.Float64)}).drop_nulls()


def _held_out_auc(rows: pl.DataFrame, rate: float) -> float:
    """Rates come from one half of the rows and are judged on the other, or ids would seem sure."""
    first_half = pl.int_range(pl.len()).shuffle(0) % 2 == 0
    rates = rows.filter(first_half).group_by("key").agg(score=pl.col("label").mean())
    judged = rows.filter(~first_half).join(rates, on="key", how="left").fill_null(rate)
    ranks = judged["score"].rank().filter(judged["label"] == 1).to_numpy()
    clicks, skips = len(ranks), len(judged) - len(ranks)
    if min(clicks, skips) < _MIN_ROWS / 2:
        return 0.5
    return (ranks.sum() - clicks * (clicks + 1) / 2) / (clicks * skips)
