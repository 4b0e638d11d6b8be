"""Encoded blocks, in the form that batches are drawn from.

Training makes one for each window of a split, and the exported graph one for each request.
"""

from typing import NamedTuple, Self

import tensorflow as tf

from pipeline.transform.encoder import Columns, append_rows, columns, take_rows
from pipeline.transform.history import record_of_each
from pipeline.transform.schema import Records

_ITEM_KEYS = ("item_key", "event_key")


class EncodedLog(NamedTuple):
    """Blocks laid end to end. Indices are int32, and times are int64 milliseconds."""

    item_fields: Columns  # [items]
    identity: tf.Tensor  # [items] -> items: itself, or the one that it is a copy of
    user_fields: Columns  # [blocks]
    first_event: tf.Tensor  # [blocks] -> events
    event_item: tf.Tensor  # [events] -> items
    event_time: tf.Tensor  # [events]
    event_fields: Columns  # [events]: the kind, if any
    session_start: tf.Tensor  # [events], boolean
    block: tf.Tensor  # [impressions] -> blocks
    item: tf.Tensor  # [impressions] -> items
    time: tf.Tensor  # [impressions]
    history_end: tf.Tensor  # [impressions] -> events
    context_fields: Columns  # [impressions]
    item_record: tf.Tensor  # [impressions, numbers]: as `item_records` has them

    @classmethod
    def of(cls, encoded: Records, catalog: Columns) -> Self:
        shown = encoded["item"].values
        of_events = columns(encoded, "event/")
        event_time = of_events.pop("time")
        kind = {"kind": of_events.pop("kind")} if "kind" in of_events else {}
        if "item" in of_events:
            keys, place = tf.unique(tf.concat([encoded[key].values for key in _ITEM_KEYS], axis=0))
            item, event_item = tf.split(place, [tf.size(shown), -1])
            rows = tf.concat([shown, of_events["item"]], axis=0)
            items = take_rows(catalog, tf.math.unsorted_segment_max(rows, place, tf.size(keys)))
        else:  # each event stands for an item of its own
            rows, item = tf.unique(shown)
            event_item = tf.size(rows) + tf.range(tf.size(event_time))
            items = append_rows(take_rows(catalog, rows), of_events)
        block = record_of_each(encoded["time"])
        first_event = tf.cast(encoded["event/time"].row_splits[:-1], tf.int32)
        earlier_events = tf.cast(encoded["earlier_events"].values, tf.int32)
        return cls(
            item_fields=items,
            identity=tf.range(tf.size(items["item"])),
            user_fields=columns(encoded, "user/") | {"user": encoded["user"].values},
            first_event=first_event,
            event_item=event_item,
            event_time=event_time,
            event_fields=kind,
            session_start=encoded["session_start"].values > 0,
            block=block,
            item=item,
            time=encoded["time"].values,
            history_end=tf.gather(first_event, block) + earlier_events,
            context_fields=columns(encoded, "context/"),
            item_record=tf.zeros([tf.size(shown), 3]),
        )

    @property
    def history_key(self) -> tf.Tensor:
        """Equal for impressions that share a block and a history."""
        return self.history_end + self.block

    def with_items_changed(self, impressions: tf.Tensor, changes: Columns) -> Self:
        """These impressions get a copy of their item, with some columns replaced."""
        log, item = self._with_copies(self.item, impressions, changes)
        return log._replace(item=item)

    def with_events_changed(self, events: tf.Tensor, changes: Columns) -> Self:
        log, event_item = self._with_copies(self.event_item, events, changes)
        return log._replace(event_item=event_item)

    def _with_copies(
        self, items: tf.Tensor, places: tf.Tensor, changes: Columns
    ) -> tuple[Self, tf.Tensor]:
        """Also `items`, with the copies at those places."""
        originals = tf.gather(items, places)
        copies = take_rows(self.item_fields, originals) | changes
        rows = tf.size(self.item_fields["item"]) + tf.range(tf.size(places))
        log = self._replace(
            item_fields=append_rows(self.item_fields, copies),
            identity=tf.concat([self.identity, tf.gather(self.identity, originals)], axis=0),
        )
        return log, tf.tensor_scatter_nd_update(items, places[:, None], rows)
