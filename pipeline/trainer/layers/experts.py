"""Multi-gate mixture of experts (Ma et al., KDD 2018)."""

from typing import Any

import keras
from keras import ops

from pipeline.trainer.layers.backend import Tensor
from pipeline.trainer.layers.mlp import multiply


class Experts(keras.layers.Layer):
    """For each objective k, `sum_i softmax(W_k x)_i relu(E_i x + b_i)` (eq. 7 and 8)."""

    def __init__(self, experts: int, width: int, objectives: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.experts, self.width, self.objectives = experts, width, objectives

    def build(self, shape: tuple[int | None, int]) -> None:
        units, gates = self.experts * self.width, self.objectives * self.experts
        self.kernel = self.add_weight(shape=(shape[-1], units), name="kernel")
        self.bias = self.add_weight(shape=(units,), initializer="zeros", name="bias")
        self.gates = self.add_weight(shape=(shape[-1], gates), name="gates")

    def call(self, x: Tensor) -> list[Tensor]:
        """[rows, inputs] -> [rows, width] for each objective."""
        outputs = ops.relu(multiply(x, self.kernel) + self.bias)
        outputs = ops.reshape(outputs, (-1, self.experts, self.width))
        gates = ops.reshape(ops.matmul(x, self.gates), (-1, self.objectives, self.experts))
        return ops.unstack(ops.matmul(ops.softmax(gates), outputs), self.objectives, axis=1)
