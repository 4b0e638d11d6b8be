"""Brings a request into the flat form of stored blocks."""

from typing import NamedTuple

import tensorflow as tf

from pipeline.config import Config
from pipeline.trainer.encoded_log import Fields, take_rows
from pipeline.trainer.export.request import Request, checked
from pipeline.transform import history


class RawBlocks(NamedTuple):
    """Blocks laid end to end, with their events in order. A row of a request is a block."""

    user_fields: Fields  # [blocks], with the id
    event_block: tf.Tensor  # [events]
    event_time: tf.Tensor
    event_fields: Fields
    block: tf.Tensor  # [impressions]
    item: tf.Tensor
    time: tf.Tensor
    context_fields: Fields


def unpack_request(
    config: Config, request: Request, earliest_time: int
) -> tuple[Request, RawBlocks, tf.Tensor]:
    """The checked request, its blocks, and each event's position in the request."""
    request, positions = checked(request, earliest_time)
    content = [tf.gather_nd(request[f"history_{name}"], positions) for name in config.event_fields]
    time = tf.gather_nd(request["history_time"], positions)
    row = tf.cast(positions[:, 0], tf.int32)
    order = history.event_order(row, time, history.content_keys(*content))
    block = tf.range(tf.size(request["item"])) // tf.maximum(tf.shape(request["item"])[1], 1)
    blocks = RawBlocks(
        user_fields={name: request[name] for name in ("user", *config.features_of("user"))},
        event_block=row,
        event_time=tf.gather(time, order),
        event_fields=take_rows(dict(zip(config.event_fields, content, strict=True)), order),
        block=block,
        item=tf.reshape(request["item"], [-1]),
        time=tf.gather(request["time"], block),
        context_fields={n: tf.reshape(request[n], [-1]) for n in config.features_of("context")},
    )
    return request, blocks, tf.gather(positions, order)
