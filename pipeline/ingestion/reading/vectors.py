"""Vectors, from lists or from text such as `[0.1, -0.2]`, `0.1 -0.2` or `0,1;-0,2`."""

import numpy as np
import polars as pl

from pipeline.ingestion.reading.numbers import parse_numbers
from pipeline.vectors import pack_vectors

_AROUND = "[](){}\"' \t\r\n"
_COMMA_IS_DECIMAL = r"[;|]|[\d.]\s+[-+\d.]"  # as something else parts the numbers


def parse_vectors(values: pl.Series, separator: str | None = None) -> pl.Series:
    """Packed. Empty where a vector lacks a number, and null where the text is something else."""
    if values.dtype != pl.String:
        return _packed(values)
    texts = values.fill_null("")
    distinct = texts.unique()
    return texts.replace_strict(
        distinct, _packed(_split(distinct, separator)), return_dtype=pl.String
    )


def _split(texts: pl.Series, separator: str | None) -> pl.Series:
    texts = texts.str.strip_chars(_AROUND)
    if separator:
        texts = texts.str.replace_all(separator, "|", literal=True)
    with_points = texts.str.replace_all(",", ".", literal=True)
    texts = with_points.zip_with(texts.str.contains(_COMMA_IS_DECIMAL), texts)
    return texts.str.extract_all(r"[^\s,;|]+")


def _packed(lists: pl.Series) -> pl.Series:
    sizes = lists.list.len().fill_null(0)
    flat = lists.filter(sizes > 0).explode().head(int(sizes.sum()))
    numbers = parse_numbers(flat, ".") if flat.dtype == pl.String else flat.fill_null(np.nan)
    values, row = numbers.to_numpy(), np.repeat(np.arange(len(lists)), sizes)

    def any_of(flags: np.ndarray) -> pl.Series:
        return pl.Series(np.bincount(row, flags, len(lists)) > 0)

    packed = pack_vectors(values, sizes.to_numpy())
    return packed.set(any_of(~np.isfinite(values)), "").set(
        any_of(numbers.is_null().to_numpy()), None
    )
