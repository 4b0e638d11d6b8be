"""Blocks in the form that a model reads, and how a batch is drawn from them.

Training holds a whole split this way; the exported graph builds one from each request.
"""

from itertools import pairwise
from typing import NamedTuple

import tensorflow as tf

from pipeline.config import Config
from pipeline.trainer.layers.age_gain import AGE_BUCKETS
from pipeline.trainer.layers.session_extractor import Grid, Grids
from pipeline.trainer.models.batch import Batch, DistinctPairs, Pairs, Rows, SessionLayout
from pipeline.transform.history import Sessions, enumerate_runs, newest_sessions

Fields = dict[str, tf.Tensor]


class EncodedLog(NamedTuple):
    """Blocks laid end to end. Indices are int32, and times are int64 milliseconds."""

    item_fields: Fields  # [items]
    user_fields: Fields  # [blocks]
    first_event: tf.Tensor  # [blocks] -> events
    event_item: tf.Tensor  # [events] -> items
    event_time: tf.Tensor  # [events]
    event_fields: Fields  # [events]
    sessions: Sessions
    block: tf.Tensor  # [impressions] -> blocks
    item: tf.Tensor  # [impressions] -> items
    time: tf.Tensor  # [impressions]
    history_end: tf.Tensor  # [impressions] -> events
    context_fields: Fields  # [impressions]

    @property
    def history_key(self) -> tf.Tensor:
        """Equal for impressions that share a block and a history."""
        return self.history_end + self.block


def take_rows(fields: Fields, rows: tf.Tensor) -> Fields:
    return {name: tf.gather(values, rows) for name, values in fields.items()}


def draw_batch(
    config: Config, log: EncodedLog, chosen: tf.Tensor, is_request: bool = False
) -> tuple[Batch, tf.Tensor]:
    """The batch of the `chosen` impressions, and where its events are in the log."""
    block, time = tf.gather(log.block, chosen), tf.gather(log.time, chosen)
    end = tf.gather(log.history_end, chosen)
    distinct, history = tf.unique(end + block)
    history_block = tf.math.unsorted_segment_max(block, history, tf.size(distinct))
    end = distinct - history_block
    start = tf.maximum(tf.gather(log.first_event, history_block), end - config.data.max_events)

    layout: Pairs | Rows | SessionLayout | None = None
    if config.model.kind == "dsin":
        events, event_history, lengths, layout = _sessions(
            config, log, start, end, history, time, is_request
        )
    else:
        lengths = tf.minimum(end - start, config.model.history_length)
        event_history, place = enumerate_runs(lengths)
        events = tf.gather(end - 1, event_history) - place

    item = tf.gather(log.item, chosen)
    items, place = tf.unique(tf.concat([item, tf.gather(log.event_item, events)], axis=0))
    candidate, event_item = tf.split(place, [tf.size(item), -1])
    timing = (lengths, tf.gather(log.event_time, events), history, time)
    if is_request and layout is None:
        layout = _rows(*timing)
    elif config.model.kind == "din":
        # An event's kind sets it apart from others with its item.
        alike = tf.range(tf.size(events)) if log.event_fields else event_item
        layout = _pairs(*timing, candidate, alike)

    describing = {name: log.item_fields[name] for name in config.history_features}
    others = {name: v for name, v in log.item_fields.items() if name not in describing}
    users = {n: v for n, v in log.user_fields.items() if n != "user" or config.model.user_id}
    batch = Batch(
        item_fields=take_rows(describing, items),
        user_fields=take_rows(users, history_block),
        event_fields=take_rows(log.event_fields, events),
        impression_fields=take_rows(others, item) | take_rows(log.context_fields, chosen),
        candidate=candidate,
        history=history,
        history_length=lengths,
        event_item=event_item,
        event_history=event_history,
        layout=layout,
    )
    return batch, events


def age_bucket(milliseconds: tf.Tensor) -> tf.Tensor:
    seconds = tf.cast(milliseconds, tf.float32) * 1e-3
    return tf.minimum(tf.cast(tf.math.log1p(seconds), tf.int32), AGE_BUCKETS - 1)


def pair_up(lengths: tf.Tensor, history: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Each impression with each of its history's events, as indices into a batch."""
    impression, place = enumerate_runs(tf.gather(lengths, history))
    first = tf.gather(tf.cumsum(lengths, exclusive=True), history)
    return impression, tf.gather(first, impression) + place


def _pairs(
    lengths: tf.Tensor,
    event_time: tf.Tensor,
    history: tf.Tensor,
    time: tf.Tensor,
    candidate: tf.Tensor,
    alike: tf.Tensor,
) -> Pairs:
    """`candidate` and `alike` are equal for impressions, and for events, that embed alike."""
    impression, event = pair_up(lengths, history)
    age = age_bucket(tf.gather(time, impression) - tf.gather(event_time, event))
    key = tf.gather(tf.cast(candidate, tf.int64) * 2**31, impression)
    _, same_as, copies = tf.unique_with_counts(key + tf.gather(tf.cast(alike, tf.int64), event))
    one = tf.math.unsorted_segment_max(tf.range(tf.size(key)), same_as, tf.size(copies))
    distinct = DistinctPairs(tf.gather(impression, one), tf.gather(event, one), copies)
    return Pairs(impression, event, age, same_as, distinct)


def _rows(lengths: tf.Tensor, event_time: tf.Tensor, history: tf.Tensor, time: tf.Tensor) -> Rows:
    place = tf.range(tf.maximum(tf.reduce_max(lengths), 1))
    real = place < lengths[:, None]
    event = tf.where(real, tf.cumsum(lengths, exclusive=True)[:, None] + place, tf.size(event_time))
    now = tf.math.unsorted_segment_max(time, history, tf.size(lengths))
    age = age_bucket(now[:, None] - tf.gather(tf.pad(event_time, [[0, 1]]), event))
    return Rows(event, age, real)


def _sessions(
    config: Config,
    log: EncodedLog,
    start: tf.Tensor,
    end: tf.Tensor,
    history: tf.Tensor,
    time: tf.Tensor,
    is_request: bool,
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor, SessionLayout]:
    slots, most = config.model.sessions, config.model.session_length
    # Short sessions apart spare a batch much padding. A request gains more from few ops.
    limits = [most] if is_request else [(most + 1) // 2, most]
    stop, kept = newest_sessions(log.sessions, start, end, slots, most)
    flat_kept = tf.reshape(kept, [-1])
    slot = tf.cast(tf.where(flat_kept)[:, 0], tf.int32)
    lengths = tf.gather(flat_kept, slot)
    session, position = enumerate_runs(lengths)
    events = tf.gather(tf.gather(tf.reshape(stop, [-1]), slot) - 1, session) - position
    first = tf.reshape(tf.cumsum(flat_kept, exclusive=True), [-1, slots])
    # An empty slot reads time 0.
    times = tf.pad(tf.gather(log.event_time, events), [[1, 0]])
    newest = tf.gather(times, (first + 1) * tf.sign(kept))
    layout = SessionLayout(
        event_session=session,
        event_position=position,
        lengths=lengths,
        grids=_grids(lengths, session, position, limits),
        slot=slot,
        real_sessions=kept > 0,
        age=age_bucket(time[:, None] - tf.gather(newest, history)),
    )
    return events, tf.gather(slot // slots, session), tf.reduce_sum(kept, axis=1), layout


def _grids(lengths: tf.Tensor, session: tf.Tensor, position: tf.Tensor, limits: list[int]) -> Grids:
    """One grid for each limit, with the sessions that the one before cannot hold."""
    first, taken = tf.cumsum(lengths, exclusive=True), tf.size(session)
    grids, cell = [], tf.range(taken)
    for shorter, limit in pairwise([1, *limits]):
        belongs = (lengths > shorter) & (lengths <= limit)
        members = tf.where(belongs)[:, 0]
        sizes = tf.gather(lengths, members)
        longest = tf.maximum(tf.reduce_max(sizes), 1)
        real = tf.range(longest) < sizes[:, None]
        event = tf.gather(first, members)[:, None] + tf.range(longest) * tf.cast(real, tf.int32)
        grids.append(Grid(event, real))
        row = tf.gather(tf.cumsum(tf.cast(belongs, tf.int32), exclusive=True), session)
        cell = tf.where(tf.gather(belongs, session), taken + row * longest + position, cell)
        taken += tf.size(real)
    return Grids(tuple(grids), cell)
