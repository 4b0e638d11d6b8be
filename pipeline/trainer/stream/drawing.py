"""Draws a model's batch from an encoded log, for training, validation and serving alike."""

import tensorflow as tf

from pipeline.config import Config
from pipeline.interest import Reach
from pipeline.trainer.models.batch import Batch
from pipeline.trainer.stream.encoded_log import EncodedLog
from pipeline.transform.encoder import take_rows
from pipeline.transform.history import Sessions, newest_sessions

_KINDS = 2**31  # more than a log has


class Drawer:
    def __init__(self, config: Config, reach: Reach, log: EncodedLog) -> None:
        self._config, self._reach, self._log = config, reach, log
        self._sessions = Sessions.from_starts(log.session_start) if reach.sessions else None
        # Padding reads an event past the last, so that a log with no events needs no care.
        self._past_the_last = tf.size(log.event_time)
        self._event_item, self._event_time = (
            tf.pad(values, [[0, 1]]) for values in (log.event_item, log.event_time)
        )
        self._event_fields = {n: tf.pad(v, [[0, 1]]) for n, v in log.event_fields.items()}

    def draw(self, chosen: tf.Tensor) -> tuple[Batch, tf.Tensor]:
        """The batch of the `chosen` impressions, and its events' places in the log."""
        config, log = self._config, self._log
        block, end = tf.gather(log.block, chosen), tf.gather(log.history_end, chosen)
        history_keys, history = tf.unique(end + block)
        history_block = tf.math.unsorted_segment_max(block, history, tf.size(history_keys))
        events, mask = self._events(history_block, history_keys - history_block)
        age, wait = self._ages(events, history, tf.gather(log.time, chosen))

        shown = tf.gather(log.item, chosen)
        event_item = tf.gather(self._event_item, tf.reshape(events, [-1]))
        items, place = tf.unique(tf.concat([shown, event_item], axis=0))
        candidate, event = tf.split(place, [tf.size(shown), -1])
        event_fields, kinded_item = {}, event[:0]
        if self._event_fields:
            kind = tf.gather(self._event_fields["kind"], tf.reshape(events, [-1]))
            kinded, event = tf.unique(tf.cast(event, tf.int64) * _KINDS + kind)
            event_fields, kinded_item = (
                {"kind": kinded % _KINDS},
                tf.cast(kinded // _KINDS, tf.int32),
            )

        describing = {name: log.item_fields[name] for name in config.history_features}
        others = {name: v for name, v in log.item_fields.items() if name not in describing}
        users = {n: v for n, v in log.user_fields.items() if n != "user" or config.model.user_id}
        batch = Batch(
            item_fields=take_rows(describing, items),
            event_fields=event_fields,
            user_fields=take_rows(users, history_block),
            impression_fields=take_rows(others, shown) | take_rows(log.context_fields, chosen),
            kinded_item=kinded_item,
            candidate=candidate,
            history=history,
            event=tf.reshape(event, [-1, *self._reach.shape]),
            mask=mask,
            age=age,
            wait=wait,
        )
        return batch, events

    def _events(self, block: tf.Tensor, end: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """What the model reads of each history, and which of that is real."""
        reach, first = self._reach, tf.gather(self._log.first_event, block)
        start = tf.maximum(first, end - self._config.data.max_events)
        if self._sessions:
            end, lengths = newest_sessions(self._sessions, start, end, reach.sessions)
        else:
            lengths = end - start
        back = tf.range(1, reach.events + 1)
        mask = back <= tf.expand_dims(lengths, -1)
        return tf.where(mask, tf.expand_dims(end, -1) - back, self._past_the_last), mask

    def _ages(
        self, events: tf.Tensor, history: tf.Tensor, time: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        times = tf.gather(self._event_time, events)
        newest = tf.reduce_max(times, list(range(1, times.shape.rank)), keepdims=True)
        wait = time - tf.gather(tf.reshape(newest, [-1]), history)
        return tf.cast(newest - times, tf.float32) * 1e-3, tf.cast(wait, tf.float32) * 1e-3
