"""Spots columns that are only known after an impression, and so give its label away."""

import polars as pl

from pipeline.onboarding.samples import words

_REACTIONS = {
    *("click", "clicks", "clicked", "clk", "nonclk", "ctr", "like", "likes", "liked", "dislike"),
    *("follow", "comment", "comments", "forward", "share", "shares", "shared", "hate", "collect"),
    *("play", "plays", "played", "watch", "watched", "dwell", "stay", "enter", "skip", "skipped"),
    *("purchase", "purchased", "bought", "buy", "cart", "conversion", "converted", "revenue"),
    *("rating", "overall", "review", "helpful", "vote", "views"),
}
_MAX_AUC = 0.9  # more than whole models reach on clicks
_MIN_ROWS = 30
_BINS = 32


def named_as_reaction(name: str) -> bool:
    return bool(_REACTIONS & set(words(name))) or words(name) == ["long", "view"]


def gives_label_away(values: pl.Series, labels: pl.Series) -> str | None:
    """The evidence, if there is any."""
    numbers = values.cast(pl.Float64, strict=False)
    keys = values
    if numbers.count() == values.count() and values.n_unique() > _BINS:
        keys = (numbers.rank("min") * (_BINS / len(values))).floor().cast(pl.String)
    rows = pl.DataFrame({"key": keys.fill_null(""), "label": labels.cast(pl.Float64)}).drop_nulls()
    rate = rows.select(pl.col("label").mean()).item()
    if len(rows) < 2 * _MIN_ROWS or rate in (0, 1):
        return None
    # Rates come from one half of the rows and are judged on the other, or ids would look perfect.
    first_half = pl.int_range(pl.len()).shuffle(0) % 2 == 0
    rates = rows.filter(first_half).group_by("key").agg(score=pl.col("label").mean())
    judged = rows.filter(~first_half).join(rates, on="key", how="left").fill_null(rate)
    ranks = judged["score"].rank().filter(judged["label"] == 1).to_numpy()
    pairs = len(ranks) * (len(judged) - len(ranks))
    if pairs and (auc := (ranks.sum() - len(ranks) * (len(ranks) + 1) / 2) / pairs) > _MAX_AUC:
        return f"alone it predicts the label with an AUC of {auc:.2f}"
    usual = rows["key"].mode().sort()[0]
    unusual = rows.filter(pl.col("key") != usual)["label"].to_numpy()
    if len(unusual) >= _MIN_ROWS and 1 - unusual.mean() < (1 - rate) / 20:
        return f"{unusual.mean():.0%} of the rows where it is not {usual!r} are clicks"
    return None
