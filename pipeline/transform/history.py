"""The one implementation of the history cut and of sessions.

Transform, the training batches and the exported graph all call these functions. They work on
the events of many blocks laid end to end, each block's oldest first, and speak in indices into
that flat array.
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
    sessions: Sessions, start: tf.Tensor, end: tf.Tensor, count: int, length: int
) -> tuple[tf.Tensor, tf.Tensor]:
    """Divides each history, events `start` to `end`, into its newest sessions.

    Returns the end and the number of kept events of each, as [histories, count], newest first.
    A session that the history lacks keeps no event.
    """
    session = tf.gather(sessions.of_event, end)[:, None] - tf.range(count)
    exists = tf.cast(session >= 0, tf.int32)
    session *= exists
    first = tf.maximum(tf.gather(sessions.bounds, session), start[:, None])
    stop = tf.minimum(tf.gather(sessions.bounds, session + 1), end[:, None])
    return stop, tf.clip_by_value(stop - first, 0, length) * exists


def enumerate_runs(lengths: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """For runs of these lengths laid end to end: each element's run, and its place in the run."""
    runs = tf.range(tf.size(lengths))
    # Ranges of step 1 from `run * 2**32`, so that one kernel gives both.
    starts = tf.cast(runs, tf.int64) * 2**32
    packed = tf.raw_ops.RaggedRange(
        starts=starts, limits=starts + tf.cast(lengths, tf.int64), deltas=tf.constant(1, tf.int64)
    ).rt_dense_values
    halves = tf.unstack(tf.bitcast(packed, tf.int32), axis=1)
    return halves[1], halves[0]
