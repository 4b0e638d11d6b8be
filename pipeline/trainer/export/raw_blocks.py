"""Brings requests and stored blocks into one flat form, so that both are scored alike."""

from typing import NamedTuple

import tensorflow as tf

from pipeline.config import Config
from pipeline.records import block_fields
from pipeline.trainer.encoded_log import Fields, take_rows
from pipeline.trainer.export.request import Request, checked
from pipeline.transform import history
from pipeline.transform.schema import feature_spec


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


def parse_blocks(config: Config, records: tf.Tensor) -> RawBlocks:
    parsed = tf.io.parse_example(records, feature_spec(block_fields(config)))

    def fields(prefix: str) -> Fields:
        names = (name for name in parsed if name.startswith(prefix))
        return {name.removeprefix(prefix): parsed[name].values for name in names}

    return RawBlocks(
        user_fields=fields("user/") | {"user": parsed["user"].values},
        event_block=history.enumerate_runs(parsed["event_time"].row_lengths())[0],
        event_time=parsed["event_time"].values,
        event_fields=fields("event/"),
        block=history.enumerate_runs(parsed["time"].row_lengths())[0],
        item=parsed["item"].values,
        time=parsed["time"].values,
        context_fields=fields("context/"),
    )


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
