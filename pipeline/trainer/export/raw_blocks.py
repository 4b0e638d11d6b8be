"""Brings a request into the form of stored blocks, one for each of its rows."""

from dataclasses import astuple

import tensorflow as tf

from pipeline.config import Config
from pipeline.fields import CLOCK_KEYS, request_fields
from pipeline.records import Clock
from pipeline.trainer.export.request import Request
from pipeline.transform import history
from pipeline.transform.schema import Records, ragged


def as_blocks(
    config: Config, request: Request, real: tf.Tensor, clock: Clock
) -> tuple[Records, tf.Tensor]:
    """`real` holds the positions of the history's entries. They come back in the events' order."""
    content = [tf.gather_nd(request[f"history_{name}"], real) for name in config.event_fields]
    time = tf.gather_nd(request["history_time"], real)
    order = history.event_order(real[:, 0], time, history.content_keys(*content))
    positions = tf.gather(real, order)

    rows, candidates = tf.unstack(tf.shape(request["item"], tf.int64), 2)
    each_row = tf.range(rows + 1)
    event_splits = tf.cumsum(tf.pad(request["history_length"], [[1, 0]]))
    candidate_splits = each_row * candidates
    request = request | {"time": tf.broadcast_to(request["time"][:, None], [rows, candidates])}
    records = {
        key: ragged(tf.fill([rows], tf.constant(value, tf.int64)), each_row)
        for key, value in zip(CLOCK_KEYS, astuple(clock), strict=True)
    }
    for field in request_fields(config):
        values = request[field.input]
        if field.owner == "event":
            records[field.key] = ragged(tf.gather_nd(values, positions), event_splits)
        elif field.owner == "context":
            records[field.key] = ragged(end_to_end(values), candidate_splits)
        else:
            records[field.key] = ragged(values, each_row)
    return records, positions


def end_to_end(by_row: tf.Tensor) -> tf.Tensor:
    """[rows, candidates, ...] -> [all candidates, ...]"""
    return tf.reshape(by_row, [-1, *by_row.shape[2:]])
