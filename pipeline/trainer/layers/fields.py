"""Turns encoded features into vectors."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from pipeline.trainer.layers.backend import Tensor, gather, weighted_sum

_LARGEST_NUMBER = 5.0  # standard deviations
_PROJECTION_DEVIATION = 0.1  # so that a projected vector starts as large as a category's embedding


def embed(ids: Tensor, table: Tensor) -> Tensor:
    """Looks up [rows], or averages [rows, values] over the ids that are not 0, the padding."""
    vectors = gather(table, ids)
    if len(ids.shape) == 1:
        return vectors
    real = ops.cast(ids > 0, vectors.dtype)
    weights = real / ops.maximum(ops.sum(real, axis=1, keepdims=True), 1)
    return weighted_sum(vectors, weights)


class Scaler(keras.layers.Layer):
    """[rows] -> [rows, 2]: a number, standardised and clipped, and whether it was missing.

    Its mean and deviation are a weight, so a warm start keeps those of the live model.
    """

    def __init__(self, scaler: Sequence[float] = (0, 1), **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.scaler = self.add_weight(shape=(2,), trainable=False, name="scaler")
        self.scaler.assign(scaler)

    def call(self, number: Tensor) -> Tensor:
        missing = ops.isnan(number)
        standard = (number - self.scaler[0]) / self.scaler[1]
        value = ops.clip(ops.where(missing, 0.0, standard), -_LARGEST_NUMBER, _LARGEST_NUMBER)
        return ops.stack([value, ops.cast(missing, value.dtype)], axis=1)


class Projection(keras.layers.Layer):
    """[rows, size] -> [rows, width]: a linear map of a vector's direction and of its length.

    A vector of zeros, or with a value that is not finite, is missing, and has a row of its own.
    """

    def __init__(self, size: int, width: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.size, start = size, keras.initializers.RandomNormal(stddev=_PROJECTION_DEVIATION)
        self.kernel = self.add_weight(shape=(size, width), initializer=start, name="kernel")
        self.rest = self.add_weight(shape=(2, width), initializer="zeros", name="rest")

    def call(self, vectors: Tensor) -> Tensor:
        vectors = ops.reshape(vectors, (-1, self.size))
        length = ops.sqrt(ops.sum(ops.square(vectors), axis=1, keepdims=True))
        present = ops.isfinite(length) & (length > 0)
        direction = ops.where(present, vectors / length, 0.0)
        rest = [ops.where(present, ops.log1p(length), 0.0), ops.cast(~present, vectors.dtype)]
        return ops.matmul(direction, self.kernel) + ops.matmul(ops.concatenate(rest, 1), self.rest)
