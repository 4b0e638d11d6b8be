"""What Transform learns from the catalogue's pages: vocabularies and scalers.

Ingestion has done the counting. A category counts the users who met it, and a number the logged
impressions that have it, so that nothing learned here depends on a label.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import polars as pl
import tensorflow as tf

from pipeline.config import Config
from pipeline.fields import Field, page_fields, record_fields
from pipeline.transform.datasets import untuned
from pipeline.transform.history import content_keys
from pipeline.transform.schema import Records, feature_spec
from pipeline.transform.values import squash

SCALERS = "scalers.json"
CATALOG_IDS = "item"  # the vocabulary of all items. Those with an embedding come first
NO_KEY = -1  # the only line of an empty vocabulary, since TensorFlow refuses an empty file
_SMALLEST_DEVIATION = 1e-4
_PAGES_AT_ONCE = 8
# Kinds are counted by their rows, so the common ones tie, and keep their order from day to day.
_KINDS, _COMMON = "token/kind", 100


class Analysis(NamedTuple):
    vocabularies: dict[str, str]  # the hash of one value on each line, commonest first
    scalers: dict[str, list[float]]  # each number's mean and deviation, once squashed


def vocabulary_file(name: str) -> str:
    return f"{name}.keys"


def read_pages(files: list[str], fields: Iterable[Field]) -> Iterator[Records]:
    for pages in untuned(tf.data.TFRecordDataset(files, "GZIP").batch(_PAGES_AT_ONCE)):
        yield tf.io.parse_example(pages, feature_spec(fields))


def analyse(config: Config, page_files: list[str]) -> Analysis:
    numbers = [f for f in record_fields(config) if f.role == "input" and f.type == "number"]
    counts, moments = defaultdict(list), {field.name: np.zeros(3) for field in numbers}
    for pages in read_pages(page_files, page_fields(config)):
        for name, passing in _counts(pages, config).items():
            counts[name].append(passing)
        for field in numbers:
            moments[field.name] += _moments(pages, field)
    return Analysis(
        {name: _vocabulary(pl.concat(parts)) for name, parts in counts.items()},
        {name: _scaler(*sums) for name, sums in moments.items()},
    )


def _counts(pages: Records, config: Config) -> dict[str, pl.DataFrame]:
    """The key and the count of each value that passes its vocabulary's filter."""

    def passing(values: str, counts: str, needed: int) -> pl.DataFrame:
        keys, found = content_keys(pages[values].values).numpy(), pages[counts].values.numpy()
        ranked = np.minimum(found, _COMMON) if values == _KINDS else found
        return pl.DataFrame({"key": keys, "count": ranked}).filter(found >= needed)

    model = config.model
    return {
        CATALOG_IDS: passing("catalog_item", "catalog_users", 0),
        "user": passing("token/user", "count/user", model.min_requests),
        **{n: passing(f"token/{n}", f"count/{n}", model.min_count) for n in config.categories},
    }


def _vocabulary(counts: pl.DataFrame) -> str:
    counts = counts.group_by("key").max().sort("count", "key", descending=True)
    return counts.select("key").write_csv(include_header=False) or f"{NO_KEY}\n"


def _moments(pages: Records, field: Field) -> np.ndarray:
    """The sums of 1, of its squashed value and of that one's square, over logged impressions."""
    if field.owner == "item":
        numbers, weights = pages[field.key].values, pages["catalog_shown"].values
    else:
        numbers = tf.strings.to_number(pages[f"token/{field.name}"].values)
        weights = pages[f"count/{field.name}"].values
    squashed = squash(numbers).numpy().astype(np.float64)
    present = ~np.isnan(squashed)
    return weights.numpy()[present] @ np.vander(squashed[present], 3, increasing=True)


def _scaler(weight: float, total: float, squares: float) -> list[float]:
    mean, mean_square = total / (weight or 1), squares / (weight or 1)
    deviation = max(mean_square - mean**2, 0) ** 0.5
    scaler = (mean, deviation if deviation > _SMALLEST_DEVIATION else 1)
    # Rounded, as the last digits depend on the order of the pages' values.
    return np.array(scaler, np.float32).tolist()
