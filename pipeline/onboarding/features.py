"""Proposes a feature for a column, or a reason to leave it out."""

import re
from collections.abc import Collection
from typing import Any

import polars as pl

from pipeline.config.features import check_feature_name
from pipeline.ingestion.reading.numbers import decimal_mark, parse_numbers
from pipeline.ingestion.reading.rows import MAX_FIELD_BYTES
from pipeline.ingestion.reading.vectors import parse_vectors
from pipeline.onboarding.roles import holds_times
from pipeline.onboarding.samples import LIST_SEPARATOR, words
from pipeline.records import MAX_LIST_LENGTH
from pipeline.vectors import MAX_VECTOR_SIZE, vector_sizes

_CODES = {"id", "code", "type", "level", "tag", "category", "cate", "cat", "brand", "zip", "status"}
_CODES |= {"onehot", "customer", "group", "author", "seller", "shop", "store"}
_AMOUNTS = {"price", "num", "count", "cnt", "days", "duration", "amount", "width", "height"}
_TIMES = {"date", "dt", "timestamp", "ts", "hourmin"}
_REACTIONS = {
    *("click", "clicks", "clicked", "clk", "nonclk", "ctr", "like", "likes", "liked", "dislike"),
    *("follow", "comment", "comments", "forward", "share", "shares", "shared", "hate", "collect"),
    *("play", "plays", "played", "watch", "watched", "dwell", "stay", "enter", "skip", "skipped"),
    *("purchase", "purchased", "bought", "buy", "cart", "conversion", "converted", "revenue"),
    *("rating", "overall", "review", "helpful", "vote", "views", "headline", "summary"),
}
_MAX_CODES = 50  # more distinct whole numbers than this are amounts, unless named as codes
_MIN_REPEATED = 20
_TRIED_AS_VECTORS = 1000  # distinct values
_MARGIN = 8  # later rows may hold values this many times longer than the first rows do
_OF_A_RANKING = {"score", "pctr", "prediction", "predicted", "position", "pos", "rank", "slot"}
_OF_A_REQUEST = {"request", "req", "session", "impression", "cookie", "trace"}


def named_as_reaction(name: str) -> bool:
    return bool(_REACTIONS & set(words(name))) or words(name) == ["long", "view"]


def no_caller_has(values: pl.Series) -> str | None:
    """Why a column of the log is no input, if its name shows that."""
    name = values.name
    if _OF_A_RANKING & set(words(name)) and not parse_numbers(values, None).has_nulls():
        return "it seems to come from an earlier ranking, which a request does not have"
    if _OF_A_REQUEST & set(words(name)) and words(name)[-1] in ("id", "session"):
        return "it names a request or a visit, which never comes again"
    return None


def typed(values: pl.Series, settings: dict[str, Any]) -> pl.Series:
    """The values as a run would read them."""
    if settings.get("type") == "number":
        return parse_numbers(values, decimal_mark(values.drop_nulls()))
    return values.fill_null("")


def describe(values: pl.Series) -> dict[str, Any] | str:
    """A feature's settings, all but its owner; or why the column is of no use."""
    present, name = values.drop_nulls(), set(words(values.name))
    if values.n_unique() < 2:
        return "it never changes"
    if size := _vector_size(present):
        reason = f"its vectors pass the limit of {MAX_VECTOR_SIZE:,} values"
        return {"type": "vector"} if size <= MAX_VECTOR_SIZE else reason
    is_code = bool(name & _CODES)
    numbers = parse_numbers(present, decimal_mark(present))
    is_numeric = not numbers.has_nulls()
    could_be_time = not is_numeric or bool(name & {"time", "at"})
    if name & _TIMES or (could_be_time and holds_times(present)):
        return "it is a date or a time, whose later values training never sees"
    if is_numeric and not is_code:
        fractional = (numbers.drop_nans() % 1 != 0).any()
        if fractional or name & _AMOUNTS or present.n_unique() > _MAX_CODES:
            return {"type": "number"}
    if (present.str.len_bytes() > MAX_FIELD_BYTES // _MARGIN).any():
        return "it is free text"
    if separator := _separator(present):
        too_long = (
            present.str.count_matches(separator, literal=True) >= MAX_LIST_LENGTH // 2
        ).any()
        reason = f"its lists come near the limit of {MAX_LIST_LENGTH} values"
        return reason if too_long else {"separator": separator}
    if len(present) >= _MIN_REPEATED and present.n_unique() > 0.9 * len(present):
        return "nearly every row has its own value"
    return {}


def _vector_size(values: pl.Series) -> int:
    """Of lists of numbers that all have one size, or else 0. Lists of codes have no fractions."""
    tried = values.unique(maintain_order=True).head(_TRIED_AS_VECTORS)
    if not tried.str.contains(r"\.\d*[1-9]|\d,\d*[1-9][;| ]").any():
        return 0
    if not parse_numbers(tried, decimal_mark(tried)).has_nulls():  # such as 1,234.5
        return 0
    packed = parse_vectors(tried)
    sizes = set(vector_sizes(packed.drop_nulls())) - {0}
    is_vector = len(sizes) == 1 and packed.null_count() <= len(packed) // 100
    return sizes.pop() if is_vector and sizes != {1} else 0


def _separator(values: pl.Series) -> str | None:
    """A mark between values that come again in other company."""
    distinct = values.unique()
    if distinct.str.contains(r"^[\[(].*[\])]$").any():  # ranges such as [10,100)
        distinct = distinct.filter(distinct.str.contains(LIST_SEPARATOR, literal=True))
    for mark in (LIST_SEPARATOR, ",", ";"):
        lists = distinct.filter(distinct.str.contains(mark, literal=True))
        if len(lists) > 0.02 * len(distinct):
            parts = lists.str.split(mark).explode()
            if mark == LIST_SEPARATOR or parts.n_unique() < len(parts) / 2 - 1:
                return mark
    return None


def feature_name(column: str, owner: str, taken: Collection[str]) -> str:
    """A valid name that no other feature has."""
    name = re.sub(r"[^A-Za-z0-9]+", "_", column).strip("_")
    numbered = (f"{owner}_{name or 'feature'}_{n}" for n in range(2, len(taken) + 3))
    choices = [name, f"{owner}_{name or 'feature'}", *numbered]
    return next(name for name in choices if name not in taken and _is_valid(name))


def _is_valid(name: str) -> bool:
    try:
        return not check_feature_name(name).startswith("history_")
    except ValueError:
        return False
