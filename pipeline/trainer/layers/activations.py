"""Dice, and the choice between it, PReLU and ReLU."""

from typing import Any

import keras
from keras import ops

Tensor = Any
_EPSILON = 1e-8
_SLOWEST_UPDATE = 0.02


class Dice(keras.layers.Layer):
    """`p s + (1 - p) alpha s` with `p = sigmoid((s - E[s]) / sqrt(Var[s] + 1e-8))` (DIN, eq. 9).

    Takes [rows, channels], every row real. Training uses the batch's moments. Inference uses
    moving averages that start from the first batch, so they are right after a short run too.
    """

    def build(self, shape: tuple[int | None, int]) -> None:
        channels = shape[-1:]
        state = {"trainable": False, "aggregation": "mean", "autocast": False}
        self.alpha = self.add_weight(shape=channels, initializer="zeros", name="alpha")
        self.mean = self.add_weight(shape=channels, initializer="zeros", name="mean", **state)
        self.variance = self.add_weight(shape=channels, initializer="ones", name="var", **state)
        self.batches = self.add_weight(shape=(), initializer="zeros", name="batches", **state)

    def call(self, s: Tensor, training: bool = False) -> Tensor:
        if training:
            rows = ops.cast(ops.shape(s)[0], s.dtype)
            mean = ops.sum(s, axis=0) / ops.maximum(rows, 1)
            variance = ops.sum(ops.square(s - mean), axis=0) / ops.maximum(rows, 1)
            self._track(mean, variance, ops.cast(rows > 1, "float32"))
        else:
            mean, variance = self.mean, self.variance
        slope = ops.rsqrt(variance + _EPSILON)
        p = ops.sigmoid(s * slope - mean * slope)
        return s * (self.alpha + (1 - self.alpha) * p)

    def _track(self, mean: Tensor, variance: Tensor, has_rows: Tensor) -> None:
        # The rate starts at 1 and favours recent batches, as early weights change quickly.
        rate = has_rows * ops.maximum(4 / (self.batches + 4), _SLOWEST_UPDATE)
        self.mean.assign(self.mean + rate * (mean - self.mean))
        self.variance.assign(self.variance + rate * (variance - self.variance))
        self.batches.assign(self.batches + has_rows)


def make_activation(name: str) -> keras.layers.Layer:
    return {"relu": keras.layers.ReLU, "prelu": keras.layers.PReLU, "dice": Dice}[name]()
