"""The few things that layers take from TensorFlow itself, and the speed tricks that they may use.

A trick changes no result beyond rounding. Only a training step sets any, while it is traced.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, partial
from typing import Any, NamedTuple

import keras
from keras import ops

Tensor = Any
_IS_TENSORFLOW = keras.backend.backend() == "tensorflow"

if _IS_TENSORFLOW:
    import tensorflow as tf

    gather = tf.gather  # `ops.take` spends five more ops on negative indices
else:
    gather = partial(ops.take, axis=0)


class Tricks(NamedTuple):
    fixed_shapes: bool = not _IS_TENSORFLOW  # padding stays, so that a compiler can take it all
    compiled_dice: bool = False
    bfloat16: bool = False


_NO_TRICKS = Tricks()
_tricks = ContextVar("tricks", default=_NO_TRICKS)
tricks = _tricks.get


@contextmanager
def using(chosen: Tricks) -> Iterator[None]:
    before = _tricks.set(chosen)
    try:
        yield
    finally:
        _tricks.reset(before)


@cache
def compiled(function: Callable) -> Callable:
    return tf.function(function, jit_compile=True, autograph=False)


def places_of(mask: Tensor) -> Tensor:
    """Where the true entries of a flat mask are."""
    return tf.cast(tf.reshape(tf.where(mask), [-1]), tf.int32)


def sparse_product(row: Tensor, column: Tensor, values: Tensor, rows: int, dense: Tensor) -> Tensor:
    """A matrix with these `values` at each `row` and `column`, times `dense`."""
    indices = tf.cast(tf.stack([row, column], axis=1), tf.int64)
    shape = tf.cast(tf.stack([rows, tf.shape(dense)[0]]), tf.int64)
    product = tf.sparse.sparse_dense_matmul(tf.SparseTensor(indices, values, shape), dense)
    return tf.ensure_shape(product, [None, dense.shape[1]])


def pick(values: Tensor, places: Tensor) -> Tensor:
    """`gather` from one axis. For many single values, this op takes a third of the time."""
    if not _IS_TENSORFLOW:
        return gather(values, places)
    return tf.gather_nd(values, tf.expand_dims(places, -1))


def dots(rows: Tensor, vector: Tensor) -> Tensor:
    """[n, rows, width] and [n, width] -> [n, rows]. A product, as TensorFlow broadcasts slowly."""
    return ops.squeeze(ops.matmul(rows, ops.expand_dims(vector, 2)), 2)


def weighted_sum(rows: Tensor, weights: Tensor) -> Tensor:
    """[n, rows, width] and [n, rows] -> [n, width]."""
    return ops.squeeze(ops.matmul(ops.expand_dims(weights, 1), rows), 1)


def distinct(keys: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The place of one key of each value, which of those each key equals, and their counts."""
    values, same_as, counts = tf.unique_with_counts(keys)
    one = tf.math.unsorted_segment_max(tf.range(tf.size(keys)), same_as, tf.size(values))
    return one, same_as, counts
