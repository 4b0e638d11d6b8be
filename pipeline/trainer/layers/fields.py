"""Turns encoded features into vectors."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from pipeline.trainer.layers.backend import Tensor, gather

_LARGEST_NUMBER = 5.0  # standard deviations


def embed(ids: Tensor, table: Tensor) -> Tensor:
    """Looks up [rows], or averages [rows, values] over the ids that are not 0, the padding."""
    vectors = gather(table, ids)
    if len(ids.shape) == 1:
        return vectors
    real = ops.cast(ids > 0, vectors.dtype)
    weights = real / ops.maximum(ops.sum(real, axis=1, keepdims=True), 1)
    return ops.sum(vectors * weights[:, :, None], axis=1)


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
