"""Draws a model's batch from an encoded log, for training, validation and serving alike."""

import tensorflow as tf

from pipeline.config import Config
from pipeline.config.values import MILLISECOND
from pipeline.interest import Reach
from pipeline.records import HOUR
from pipeline.trainer.layers.backend import pick
from pipeline.trainer.models.batch import Batch
from pipeline.trainer.models.signals import NEWEST_EVENTS, similar_shape
from pipeline.trainer.stream.encoded_log import EncodedLog
from pipeline.trainer.stream.event_index import EventIndex
from pipeline.transform.encoder import Columns, take_rows
from pipeline.transform.history import Sessions, newest_sessions

_KINDS = 2**31  # more than a log has


class Drawer:
    def __init__(self, config: Config, reach: Reach, log: EncodedLog) -> None:
        self._config, self._reach, self._log = config, reach, log
        self._sessions = Sessions.from_starts(log.session_start)
        searches = config.model.counts or config.model.similar_events
        self._index = EventIndex(config, log) if searches else None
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
        end, first = history_keys - history_block, tf.gather(log.first_event, history_block)
        start = tf.maximum(first, end - config.data.max_events)
        events, mask = self._events(start, end)
        age, wait = self._ages(events, history, tf.gather(log.time, chosen))

        shown = tf.gather(log.item, chosen)
        event_item = pick(self._event_item, tf.reshape(events, [-1]))
        signals = self._signals(chosen, tf.gather(start, history), tf.gather(end, history))
        similar_item = tf.reshape(signals.get("similar", shown[:0]), [-1])
        items, place = tf.unique(tf.concat([shown, event_item, similar_item], axis=0))
        candidate, event, similar = tf.split(place, [tf.size(shown), tf.size(event_item), -1])
        if "similar" in signals:
            signals["similar"] = tf.reshape(similar, [-1, *similar_shape(config)])
        event_fields, kinded_item = {}, event[:0]
        if self._event_fields:
            kind = pick(self._event_fields["kind"], tf.reshape(events, [-1]))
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
            signals=signals,
        )
        return batch, events

    def _signals(self, chosen: tf.Tensor, start: tf.Tensor, end: tf.Tensor) -> Columns:
        log, signals = self._log, Columns()
        block, items, time = (tf.gather(each, chosen) for each in (log.block, log.item, log.time))
        if self._config.uses_item_record:
            record = tf.gather(log.item_record, chosen)
            rate, shown, debut, *rates = tf.unstack(record, 2 + len(self._config.labels), axis=1)
            hours = tf.where(shown > 0, tf.cast(time // HOUR, tf.float32) - debut, 0)
            signals |= {"item_rate": rate, "item_shown": shown, "item_hours": tf.nn.relu(hours)}
            if rates:
                signals["item_rates"] = tf.stack(rates, axis=1)
        if self._index and self._config.model.counts:
            newest = tf.maximum(start, end - NEWEST_EVENTS)
            starts = tf.stack([start, newest, end - self._session_length(start, end, time)], axis=1)
            signals["counts"], signals["seconds_since"] = self._index.counts(
                block, items, time, starts, end
            )
        if self._index and self._config.model.similar_events:
            events, signals["is_similar"] = self._index.similar(block, items, start, end)
            signals["similar"] = pick(self._event_item, events)
        return signals

    def _session_length(self, start: tf.Tensor, end: tf.Tensor, time: tf.Tensor) -> tf.Tensor:
        """The events of each history's newest session, if that is still under way."""
        _, lengths = newest_sessions(self._sessions, start, end, 1)
        pause = time - tf.gather(self._event_time, tf.maximum(end - 1, 0))
        return tf.where(pause <= self._config.data.session_gap // MILLISECOND, lengths[:, 0], 0)

    def _events(self, start: tf.Tensor, end: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """What the interest reads of each history, and which of that is real."""
        reach = self._reach
        if reach.sessions:
            end, lengths = newest_sessions(self._sessions, start, end, reach.sessions)
        else:
            lengths = end - start
        back = tf.range(1, reach.events + 1)
        mask = back <= tf.expand_dims(lengths, -1)
        return tf.where(mask, tf.expand_dims(end, -1) - back, self._past_the_last), mask

    def _ages(
        self, events: tf.Tensor, history: tf.Tensor, time: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        times = pick(self._event_time, events)
        newest = tf.reduce_max(times, list(range(1, times.shape.rank)), keepdims=True)
        wait = time - tf.gather(tf.reshape(newest, [-1]), history)
        return tf.cast(newest - times, tf.float32) * 1e-3, tf.cast(wait, tf.float32) * 1e-3
