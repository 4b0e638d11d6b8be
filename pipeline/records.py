"""The tf.Example records that ingestion writes and every later stage reads.

A *block* is one user's events and some of that user's impressions, all from one split.

    user, user/<feature>            one value
    user_requests                   one value: the user's requests before the test split
    by_request                      one value: 1 if same-moment GAUC is taken within requests
    clock_step, _phase, _slack      one value each: the `Clock`
    event/time, event/<field>       one value for each event, oldest first
    item, label, context/<feature>  one value for each impression, oldest first
    label/<objective>               the same for each further objective, or -1 if it is masked
    time, request                   the same: when its request was made, and that one's number
    shown_after                     the same: how much later its own row is stamped
    clicked_after                   the same: how much later its click was logged, or 0
    sampled                         the same: 1 for a sampled negative
    position, baseline, weight      the same, if the config has these roles, and so `impression`
    slice/<column>                  the same, for each column of `gate.slices` that is no feature

A *page* of the catalogue split describes some items. Its counts end where the test split begins.

    catalog_item, catalog/<feature> one value for each item
    catalog_users                   the same: the users who met it, in either log
    catalog_shown                   the same: its logged impressions
    catalog_trained, catalog_clicks the same with sampled negatives, and its clicks
    token/<field>, count/<field>    some of a field's values, and how often each came: a user's
                                    requests, a category's users, a number's logged impressions
    size/<feature>                  one value: the length of a vector feature

An objective that lags has two more splits of blocks, `validation-<name>` and `test-<name>`.

Ids and categories are bytes, and a multi-valued one stays joined by its separator. Numbers are
floats, and vectors are bytes as `pipeline.vectors` packs them. A missing value is empty bytes or
NaN, and a missing position -1. Times are Unix milliseconds. Events with equal times are ordered by
`content_key`. `pipeline.fields` has this schema as data.
"""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import farmhash

from pipeline.config import Config
from pipeline.config.data import MAX_EVENTS
from pipeline.config.values import MILLISECOND
from serving.limits import MAX_TIME as MAX_TIME

TRAIN, VALIDATION, TEST, CATALOG = "train", "validation", "test", "catalog"
BLOCK_SPLITS = (TRAIN, VALIDATION, TEST)
DAYS, DAY_FIELD = "days", "_day"  # the flat sample's fourth split, and its own field
CLICK, SKIP = "click", "skip"  # the kinds of event when there is no behaviour log
FIELD_SEPARATOR = "\x1f"  # joins an event's fields into its content
KEY_RANGE = 2**63 - 1
SECOND, MINUTE, HOUR, DAY = 1000, 60_000, 3_600_000, 86_400_000
MAX_LIST_LENGTH = 100  # values in one multi-valued field

Times = Any  # an integer, a NumPy array, a tensor or a Polars expression


def own_splits(config: Config) -> list[str]:
    """The held-out splits of the objectives that lag."""
    lagging = [label for label in config.labels if label.lags]
    return [label.split(split) for label in lagging for split in (VALIDATION, TEST)]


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


def reads_clicks_alone(model_config: Config, config: Config) -> bool:
    """Whether blocks written under `config` hold skips, which the model would take for clicks."""
    data = config.data
    return data.event_kinds and not data.behaviors and not model_config.data.event_kinds


def history_cut(model_config: Config, config: Config) -> tuple[timedelta, int]:
    """The delay and the number of events that give the model its whole history."""
    delay = max(config.data.history_delay, model_config.data.history_delay)
    among_skips = reads_clicks_alone(model_config, config)
    return delay, MAX_EVENTS if among_skips else model_config.data.max_events
