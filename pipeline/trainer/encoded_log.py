"""Blocks in the form that a model reads, and how a batch is drawn from them.

Training holds a whole split this way; the exported graph builds one from each request.
"""

from typing import NamedTuple

import tensorflow as tf

from pipeline.config import Config
from pipeline.trainer.models.batch import AGE_BUCKETS, Batch, Pairs, SessionLayout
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


def draw_batch(config: Config, log: EncodedLog, chosen: tf.Tensor) -> tuple[Batch, tf.Tensor]:
    """The batch of the `chosen` impressions, and where its events are in the log."""
    block, time = tf.gather(log.block, chosen), tf.gather(log.time, chosen)
    end = tf.gather(log.history_end, chosen)
    distinct, history = tf.unique(end + block)
    history_block = tf.math.unsorted_segment_max(block, history, tf.size(distinct))
    end = distinct - history_block
    start = tf.maximum(tf.gather(log.first_event, history_block), end - config.data.max_events)

    arrange = _sessions if config.model.kind == "dsin" else _pairs
    events, event_history, lengths, layout = arrange(config, log, start, end, history, time)
    event_time = tf.gather(log.event_time, events)
    newest = _time_before(event_time, tf.cumsum(lengths, exclusive=True), lengths)

    item = tf.gather(log.item, chosen)
    items, place = tf.unique(tf.concat([item, tf.gather(log.event_item, events)], axis=0))
    candidate, event_item = tf.split(place, [tf.size(item), -1])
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
        idle=age_bucket(time - tf.gather(newest, history)) * tf.gather(tf.sign(lengths), history),
        history_length=lengths,
        event_item=event_item,
        event_history=event_history,
        event_age=age_bucket(tf.gather(newest, event_history) - event_time),
        layout=layout,
    )
    return batch, events


def age_bucket(milliseconds: tf.Tensor) -> tf.Tensor:
    seconds = tf.cast(milliseconds, tf.float32) * 1e-3
    return tf.minimum(tf.cast(tf.math.log1p(seconds), tf.int32) + 1, AGE_BUCKETS - 1)


def _time_before(event_time: tf.Tensor, first: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
    """The time of the first event of each run, or 0 for an empty run."""
    return tf.gather(tf.pad(event_time, [[1, 0]]), (first + 1) * tf.sign(lengths))


def pair_up(lengths: tf.Tensor, history: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Each impression with each of its history's events, as indices into a batch."""
    impression, place = enumerate_runs(tf.gather(lengths, history))
    first = tf.gather(tf.cumsum(lengths, exclusive=True), history)
    return impression, tf.gather(first, impression) + place


def _pairs(
    config: Config,
    log: EncodedLog,
    start: tf.Tensor,
    end: tf.Tensor,
    history: tf.Tensor,
    time: tf.Tensor,
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor, Pairs]:
    lengths = tf.minimum(end - start, config.model.history_length)
    event_history, place = enumerate_runs(lengths)
    events = tf.gather(end - 1, event_history) - place
    impression, event = pair_up(lengths, history)
    age = tf.gather(time, impression) - tf.gather(tf.gather(log.event_time, events), event)
    pairs = Pairs(impression, event, age_bucket(age), tf.ones_like(event, tf.bool))
    return events, event_history, lengths, pairs


def _sessions(
    config: Config,
    log: EncodedLog,
    start: tf.Tensor,
    end: tf.Tensor,
    history: tf.Tensor,
    time: tf.Tensor,
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor, SessionLayout]:
    slots = config.model.sessions
    stop, kept = newest_sessions(log.sessions, start, end, slots, config.model.session_length)
    flat_kept = tf.reshape(kept, [-1])
    slot = tf.cast(tf.where(flat_kept)[:, 0], tf.int32)
    lengths = tf.gather(flat_kept, slot)
    session, position = enumerate_runs(lengths)
    events = tf.gather(tf.gather(tf.reshape(stop, [-1]), slot) - 1, session) - position
    first = tf.reshape(tf.cumsum(flat_kept, exclusive=True), [-1, slots])
    newest = _time_before(tf.gather(log.event_time, events), first, kept)
    layout = SessionLayout(
        event_session=session,
        event_position=position,
        real_events=tf.range(tf.maximum(tf.reduce_max(lengths), 1)) < lengths[:, None],
        slot=slot,
        real_sessions=kept > 0,
        age=age_bucket(time[:, None] - tf.gather(newest, history)),
    )
    return events, tf.gather(slot // slots, session), tf.reduce_sum(kept, axis=1), layout
