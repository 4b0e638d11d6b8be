"""Finds the events that are like a candidate, in a history of any length.

A *token* is one value of one field: an item's id, a category, or what all items share. The index
sorts events by block, token, kind and place, so a history's events with one token and kind lie side
by side, and a binary search finds them. With the block first, a search stays in the cache.
"""

import tensorflow as tf

from pipeline.config import Config
from pipeline.trainer.layers.backend import pick
from pipeline.trainer.models.signals import counted_fields, counted_kinds, similar_shape
from pipeline.trainer.stream.encoded_log import EncodedLog
from pipeline.transform.history import lower_bound, record_of_each
from pipeline.transform.schema import ragged
from pipeline.transform.values import FIRST_KNOWN

_MOST_VALUES = 8  # of a list


class EventIndex:
    def __init__(self, config: Config, log: EncodedLog) -> None:
        self._fields, self._kinds = len(counted_fields(config)), counted_kinds(config)
        fields = _field_tokens(config, log)
        tokens = tf.concat(fields, axis=1)
        self._item_tokens = _known(tokens, self._fields)
        categories = [n for n, name in enumerate(counted_fields(config)) if name in config.features]
        self._category = fields[min(categories, default=0)]
        self._similar = similar_shape(config)[1]
        splits = tf.cast(tf.concat([log.first_event, tf.shape(log.event_time)], 0), tf.int64)
        first, self._lengths = splits[:-1], splits[1:] - splits[:-1]
        keys_of_an_event = (tf.reduce_max(tokens) + 1) * self._kinds
        self._offsets = first * keys_of_an_event - first

        event, token = self._tokens(log.event_item)
        kind = tf.zeros_like(token)
        if log.event_fields:
            kind = pick(log.event_fields["kind"], event) - FIRST_KNOWN
        block = pick(record_of_each(ragged(log.event_time, splits)), event)
        keys = self._key(block, token, kind, tf.cast(event, tf.int64))
        keys = tf.where((kind >= 0) & (kind < self._kinds), keys, -1)
        negated, order = tf.math.top_k(-keys, tf.size(keys))
        self._keys, self._event_before = -negated, tf.pad(pick(event, order), [[1, 0]])
        self._event_time = tf.pad(log.event_time, [[0, 1]])

    def counts(
        self, block: tf.Tensor, items: tf.Tensor, time: tf.Tensor, starts: tf.Tensor, end: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The events that are like each candidate, and the seconds since the last.

        `starts` is [impressions, spans], with the longest span first. The counts are
        [impressions, fields, kinds, spans], and the seconds [impressions, fields, kinds], which
        are huge where there is no such event. A list takes the mean count, and the latest event.
        """
        impression, token = self._tokens(items)
        bounds = tf.gather(tf.concat([end[:, None], starts], 1), impression)
        found = self._search(tf.gather(block, impression), token, bounds)
        counts = tf.cast(found[:, :, :1] - found[:, :, 1:], tf.float32)
        last = tf.gather(self._event_time, tf.gather(self._event_before, found[:, :, 0]))
        seconds = tf.cast(tf.gather(time, impression)[:, None] - last, tf.float32) * 1e-3
        seconds = tf.where(counts[:, :, 0] > 0, seconds, tf.float32.max)

        cell = impression * self._fields + tf.cast(token % self._fields, tf.int32)
        cells, shape = tf.size(items) * self._fields, [-1, self._fields, self._kinds]
        counts = tf.math.unsorted_segment_mean(counts, cell, cells)
        seconds = tf.math.unsorted_segment_min(seconds, cell, cells)
        return tf.reshape(counts, [*shape, starts.shape[1]]), tf.reshape(seconds, shape)

    def similar(
        self, block: tf.Tensor, items: tf.Tensor, start: tf.Tensor, end: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """[impressions, kinds, events]: the newest in each one's category, and which are real.

        That is the first value of the first history feature. With none, all events are in it.
        """
        category = tf.gather(self._category, items)[:, 0]
        found = self._search(block, category, tf.stack([end, start], 1))
        places = found[:, :, :1] - tf.range(self._similar)
        real = places > found[:, :, 1:]
        return pick(self._event_before, tf.where(real, places, 0)), real

    def _search(self, block: tf.Tensor, tokens: tf.Tensor, bounds: tf.Tensor) -> tf.Tensor:
        """[tokens, kinds, bounds]: where in the index each bound falls, for each kind."""
        kinds, places = tf.range(self._kinds, dtype=tf.int64), tf.cast(bounds, tf.int64)
        block, tokens = (tf.reshape(each, [-1, 1, 1]) for each in (block, tokens))
        keys = self._key(block, tokens, kinds[:, None], places[:, None, :])
        found = lower_bound(self._keys, tf.reshape(keys, [-1]))
        return tf.reshape(found, [-1, self._kinds, bounds.shape[1]])

    def _tokens(self, items: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The items' tokens end to end, after the place in `items` that each belongs to."""
        tokens = tf.gather(self._item_tokens, items)
        return record_of_each(tokens), tokens.values

    def _key(
        self, block: tf.Tensor, token: tf.Tensor, kind: tf.Tensor, place: tf.Tensor
    ) -> tf.Tensor:
        """In a block's range of keys, each token and kind has as many as the block has events."""
        within = (token * self._kinds + kind) * pick(self._lengths, block)
        return pick(self._offsets, block) + within + place


def _field_tokens(config: Config, log: EncodedLog) -> list[tf.Tensor]:
    """[items, values] for each field. An item needs no embedding to be itself."""
    identity = tf.cast(log.identity, tf.int64) + FIRST_KNOWN
    values = log.item_fields | {None: tf.zeros_like(identity) + FIRST_KNOWN, "item": identity}
    fields = [values[name] for name in counted_fields(config)]
    lists = [_first_values(field) if field.shape.rank == 2 else field[:, None] for field in fields]
    return [rows * len(lists) + number for number, rows in enumerate(lists)]


def _first_values(lists: tf.Tensor) -> tf.Tensor:
    """At least one column, and few enough to bound the index."""
    return tf.pad(lists, [[0, 0], [0, 1]])[:, :_MOST_VALUES]


def _known(tokens: tf.Tensor, fields: int) -> tf.RaggedTensor:
    """Without padding and unknown categories."""
    known = tf.where(tokens >= FIRST_KNOWN * fields)
    splits = lower_bound(known[:, 0], tf.range(tf.shape(tokens, tf.int64)[0] + 1))
    return ragged(tf.gather_nd(tokens, known), tf.cast(splits, tf.int64))
