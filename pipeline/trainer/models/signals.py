"""The inputs that dinflow derives itself, from a history and from an item's track record.

Each has an axis of impressions, and then these:

    counts                [fields, kinds, spans]   the events that are like the candidate
    seconds_since         [fields, kinds]          the last of them
    similar, is_similar   [kinds, events]          the items of the newest in its category
    item_rate, item_shown, item_hours              its click rate, impressions and age
    item_rates            [objectives]             its rate of each further one
"""

import math

from keras import ops

from pipeline.config import Config
from pipeline.trainer.layers.backend import Tensor

NEWEST_EVENTS = 10
_SPANS = 3  # the whole history, its newest events, and the session that is under way
_MOST_KINDS = 6  # of a behaviour log's, that are counted
_LONG_AGO = 20.0  # as a logarithm of seconds: fifteen years
# These bring each logarithm to about 1. Larger inputs would drown out the embeddings.
_COUNT_GAIN, _RECENCY_GAIN, _RECORD_GAIN = 0.3, 0.1, 0.25
_LATEST_GAIN = 0.5
_VALUES = _SPANS + 3  # of a field and kind: its counts, its recency, and two of `_is_latest`


def counted_fields(config: Config) -> list[str | None]:
    """What an event can share with a candidate. Every event counts for None."""
    return [None, *(name for name in config.history_features if name not in config.vectors)]


def counted_kinds(config: Config) -> int:
    if not config.data.event_kinds:
        return 1
    return _MOST_KINDS if config.data.behaviors else 2


def similar_shape(config: Config) -> tuple[int, int]:
    """The kinds share `model.similar_events` evenly."""
    kinds = counted_kinds(config)
    return kinds, math.ceil(config.model.similar_events / kinds)


def signal_width(config: Config) -> int:
    counts = len(counted_fields(config)) * counted_kinds(config) * _VALUES
    return counts * config.model.counts + (2 + len(config.labels)) * config.uses_item_record


def signal_vectors(signals: dict[str, Tensor]) -> list[Tensor]:
    """Each is [impressions, some]."""
    vectors = []
    if "item_rate" in signals:
        amounts = [_RECORD_GAIN * ops.log1p(signals[n]) for n in ("item_shown", "item_hours")]
        vectors.append(ops.stack([signals["item_rate"], *amounts], axis=1))
    if "item_rates" in signals:
        vectors.append(signals["item_rates"])
    if "counts" in signals:
        counts = _COUNT_GAIN * ops.log1p(signals["counts"])
        recency = _RECENCY_GAIN * ops.relu(_LONG_AGO - ops.log1p(signals["seconds_since"]))
        latest = _LATEST_GAIN * _is_latest(signals["counts"], signals["seconds_since"])
        joined = ops.concatenate([counts, recency[..., None], latest], axis=3)
        _, fields, kinds, values = joined.shape
        vectors.append(ops.reshape(joined, (-1, fields * kinds * values)))
    return vectors


def _is_latest(counts: Tensor, seconds_since: Tensor) -> Tensor:
    """Whether a kind's very last event is like the candidate: at all, and within the session."""
    is_last = seconds_since <= seconds_since[:, :1]
    has_any = ops.stack([counts[..., 0], counts[..., -1]], axis=3) > 0
    return ops.cast(ops.logical_and(is_last[..., None], has_any), counts.dtype)
