"""Pads examples to a few shapes, since XLA compiles a step anew for each."""

import math
from collections.abc import Mapping

import tensorflow as tf

from pipeline.trainer.models.batch import FIELD_GROUPS
from pipeline.trainer.stream.examples import Example

_HISTORY_SIZES = 8


def in_a_fixed_shape(example: Example, table_rows: Mapping[str, int]) -> Example:
    """Every size follows from the number of histories, which is rounded up."""
    batch = example.batch
    impressions = tf.size(batch.history)
    step = -(-impressions // _HISTORY_SIZES)
    histories = -(-tf.shape(batch.mask)[0] // step) * step
    events = histories * math.prod(batch.mask.shape[1:])
    kinded = events if batch.event_fields else 0
    similar = tf.size(batch.signals["similar"]) if "similar" in batch.signals else 0
    sizes = (impressions + events + similar, kinded, histories, impressions)

    groups, rows = {}, {}
    for group, size in zip(FIELD_GROUPS, sizes, strict=True):
        groups[group] = {n: _field(values, size) for n, values in getattr(batch, group).items()}
        for name in groups[group].keys() & example.rows.keys():
            most = tf.minimum(1 + tf.size(groups[group][name]), table_rows[name])
            rows[name] = _padded(example.rows[name], most)
    grids = {name: _padded(getattr(batch, name), histories) for name in ("event", "mask", "age")}
    batch = batch._replace(**groups, **grids, kinded_item=_padded(batch.kinded_item, kinded))
    return example._replace(batch=batch, rows=rows)


def _field(values: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    """The width of lists differs between windows, so it becomes a power of two."""
    if values.shape.rank == 2 and values.dtype.is_integer:
        width, widths = tf.shape(values)[1], 2 ** tf.range(8)
        values = tf.pad(values, [[0, 0], [0, tf.reduce_min(widths[widths >= width]) - width]])
    return _padded(values, size)


def _padded(values: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    others = [[0, 0]] * (values.shape.rank - 1)
    padded = tf.pad(values, [[0, size - tf.shape(values)[0]], *others])
    return tf.ensure_shape(padded, [None, *values.shape[1:]])
