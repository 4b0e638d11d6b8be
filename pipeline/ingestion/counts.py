"""What workers learn from their part of the data, in dataclasses that add up in any order."""

from collections import Counter
from collections.abc import Iterable
from copy import deepcopy
from dataclasses import is_dataclass
from functools import reduce
from typing import Any, TypeVar

import polars as pl

Counts = TypeVar("Counts")


def add(total: Any, more: Any) -> Any:
    """Changes `total` where it can. Numbers and arrays are summed, and lists joined."""
    if isinstance(total, Counter):
        total.update(more)
    elif isinstance(total, dict):
        total |= {k: add(total[k], v) if k in total else deepcopy(v) for k, v in more.items()}
    elif is_dataclass(total):
        add(vars(total), vars(more))
    else:
        return total + more
    return total


def summed(kind: type[Counts], parts: Iterable[Counts]) -> Counts:
    return reduce(add, parts, kind())


def count_values(values: pl.Series) -> Counter:
    """For a few distinct values. Many belong in a table."""
    return Counter(dict(values.value_counts().iter_rows()))


def histogram(counts: Counter[int]) -> pl.DataFrame:
    """The columns `key` and `count`, in order of key."""
    return pl.DataFrame(sorted(counts.items()), {"key": pl.Int64, "count": pl.Int64}, orient="row")


def extremes(values: pl.Series) -> list[int]:
    array = values.to_numpy()
    return [int(array.min()), int(array.max())] if len(array) else []
