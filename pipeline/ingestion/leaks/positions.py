"""Whether a column of the log is the item's place in the list, which the ranking itself decides."""

import polars as pl

from pipeline.ingestion.reading.layout import plain

_MIN_PAGES, _MIN_ROWS = 20, 3


def is_the_position(name: str, values: pl.Series, log: pl.DataFrame) -> str | None:
    """The evidence, if there is any."""
    place = values.cast(pl.Float64, strict=False).fill_nan(None)
    if place.n_unique() < 2 or (place % 1 != 0).any():
        return None
    by_request = log.select("user", "request", place=place).group_by("user", "request")
    span = pl.max("place") - pl.min("place") + 1
    pages = by_request.agg(pl.len(), counts=(span == pl.len()) & (pl.n_unique("place") == pl.len()))
    pages = pages.filter(pl.col("len") >= _MIN_ROWS)
    if len(pages) >= _MIN_PAGES and (share := pages["counts"].sum() / len(pages)) > 0.5:
        return f"it numbers the rows of {share:.0%} of the requests"
    return "it is named so, and holds whole numbers" if plain(name) == "position" else None
