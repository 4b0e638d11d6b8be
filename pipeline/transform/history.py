"""The one implementation of the history cut and of sessions.

They work on the events of many blocks laid end to end, each block's oldest first, and speak in
indices into that flat array.
"""

from datetime import timedelta
from typing import NamedTuple

import tensorflow as tf

from pipeline.config.values import MILLISECOND
from pipeline.records import FIELD_SEPARATOR, KEY_RANGE, MAX_TIME


def content_keys(*fields: tf.Tensor) -> tf.Tensor:
    """A stable hash of each value, or of each event's fields. Equals `records.content_key`."""
    content = fields[0] if len(fields) == 1 else tf.strings.join(fields, FIELD_SEPARATOR)
    return tf.strings.to_hash_bucket_fast(content, KEY_RANGE)


def _by_block(block: tf.Tensor, time: tf.Tensor) -> tf.Tensor:
    """One number that sorts by block, then by time."""
    return tf.cast(block, tf.int64) * MAX_TIME + time


def event_order(block: tf.Tensor, time: tf.Tensor, key: tf.Tensor) -> tf.Tensor:
    """The permutation that sorts events by block, time and content."""
    count = tf.size(key)
    by_content = tf.math.top_k(-key, count).indices
    # top_k keeps equal elements in their order.
    by_time = tf.math.top_k(-tf.gather(_by_block(block, time), by_content), count).indices
    return tf.gather(by_content, by_time)


def history_ends(
    event_block: tf.Tensor, event_time: tf.Tensor, block: tf.Tensor, cutoff: tf.Tensor
) -> tf.Tensor:
    """For each impression, the index just past its block's events strictly before `cutoff`."""
    cutoffs = _by_block(block, tf.maximum(cutoff, 0))
    return lower_bound(_by_block(event_block, event_time), cutoffs)


def lower_bound(ascending: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
    """How many elements lie below each value. Unlike `tf.searchsorted`, it takes empty inputs."""
    return tf.raw_ops.LowerBound(sorted_inputs=ascending[None], values=values[None])[0]


def session_starts(event_block: tf.Tensor, event_time: tf.Tensor, gap: timedelta) -> tf.Tensor:
    """True for each event that is its block's first, or follows a pause longer than `gap`."""
    moment = _by_block(event_block, event_time)
    previous = tf.pad(moment, [[1, 0]], constant_values=-MAX_TIME)[:-1]
    return (moment - previous > gap // MILLISECOND) | (previous < moment - event_time)


class Sessions(NamedTuple):
    of_event: tf.Tensor  # [events + 1]: the session of event `i - 1`, or -1
    bounds: tf.Tensor  # [sessions + 2]: session `s` is events `bounds[s]` to `bounds[s + 1]`

    @classmethod
    def from_starts(cls, starts: tf.Tensor) -> "Sessions":
        of_event = tf.cumsum(tf.pad(tf.cast(starts, tf.int32), [[1, 0]])) - 1
        first = tf.cast(tf.where(starts)[:, 0], tf.int32)
        return cls(of_event, tf.pad(first, [[0, 2]], constant_values=tf.size(starts)))


def newest_sessions(
    sessions: Sessions, start: tf.Tensor, end: tf.Tensor, count: int
) -> tuple[tf.Tensor, tf.Tensor]:
    """Divides each history, events `start` to `end`, into its newest sessions.

    Returns the end and the number of events of each, as [histories, count], newest first.
    A session that the history lacks has no event.
    """
    session = tf.gather(sessions.of_event, end)[:, None] - tf.range(count)
    exists = tf.cast(session >= 0, tf.int32)
    session *= exists
    first = tf.maximum(tf.gather(sessions.bounds, session), start[:, None])
    stop = tf.minimum(tf.gather(sessions.bounds, session + 1), end[:, None])
    return stop, tf.maximum(stop - first, 0) * exists


def record_of_each(field: tf.RaggedTensor) -> tf.Tensor:
    """`value_rowids`, in a tenth of the ops."""
    return lower_bound(field.row_splits, tf.range(1, field.row_splits[-1] + 1)) - 1
