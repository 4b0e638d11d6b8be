"""The tf.Example records that ingestion writes and every later stage reads.

A *block* is one user's events and some of that user's impressions, all from one split.

    user, user/<feature>            one value
    clock                           three values: the fields of `Clock`
    event_time, event/<field>       one value for each event, oldest first
    event_counted                   1 for the one training block that counts this event, else 0
    item, time, label               one value for each impression, oldest first
    context/<feature>               one value for each impression

A *page* of the catalogue split describes some items.

    catalog_item, catalog/<feature> one value for each item
    catalog_count                   its training impressions plus its counted events

Ids and categories are bytes, and a multi-valued one stays joined by its separator. Numbers are
floats. A missing value is empty bytes or NaN. Times are Unix milliseconds. Events with equal
times are ordered by `content_key`.
"""

from dataclasses import dataclass, fields
from datetime import timedelta
from typing import Any, Literal

import farmhash

from pipeline.config import Config, Feature
from pipeline.config.values import MILLISECOND

TRAIN, VALIDATION, TEST, CATALOG = "train", "validation", "test", "catalog"
BLOCK_SPLITS = (TRAIN, VALIDATION, TEST)
CLICK, SKIP = "click", "skip"  # the kinds of event when there is no behaviour log
FIELD_SEPARATOR = "\x1f"  # joins an event's fields into its content
KEY_RANGE = 2**63 - 1
MAX_TIME = 2**43  # the year 2248; times lie in [0, MAX_TIME)
MAX_LIST_LENGTH = 100  # values in one multi-valued field

ValueType = Literal["bytes", "int", "float"]
Times = Any  # an integer, a NumPy array, a tensor or a Polars expression


def content_key(content: str) -> int:
    """A stable hash, equal to `tf.strings.to_hash_bucket_fast(content, KEY_RANGE)`."""
    return farmhash.fingerprint64(content) % KEY_RANGE


@dataclass(frozen=True)
class Clock:
    """The coarser precision of the two logs: its ticks are at `phase + n * step` milliseconds."""

    step: int = 1
    phase: int = 0
    slack: int = 0  # how much later a tick can come: with daylight saving, midnight moves an hour

    def cutoff(self, shown: Times, delay: timedelta) -> Times:
        """An impression's history holds the events strictly before this time."""
        latest = shown - delay // MILLISECOND - self.slack
        return latest - (latest - self.phase) % self.step


CLOCK_FIELDS = len(fields(Clock))


def block_fields(config: Config) -> dict[str, ValueType]:
    return {
        "user": "bytes",
        **{f"user/{name}": _type(f) for name, f in config.features_of("user").items()},
        "clock": "int",
        "event_time": "int",
        **{f"event/{name}": "bytes" for name in config.event_fields},
        "event_counted": "int",
        "item": "bytes",
        "time": "int",
        "label": "int",
        **{f"context/{name}": _type(f) for name, f in config.features_of("context").items()},
    }


def page_fields(config: Config) -> dict[str, ValueType]:
    return {
        "catalog_item": "bytes",
        "catalog_count": "int",
        **{f"catalog/{name}": _type(f) for name, f in config.features_of("item").items()},
    }


def _type(feature: Feature) -> ValueType:
    return "float" if feature.is_number else "bytes"
