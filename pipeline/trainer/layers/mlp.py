"""A multi-layer perceptron."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import keras
from keras import ops

from pipeline.trainer.layers.activations import Dice, make_activation
from pipeline.trainer.layers.backend import Tensor, tricks

FirstLayer = Callable[[Tensor, Tensor], Tensor]  # kernel and bias -> [rows, width]


class Mlp(keras.layers.Layer):
    """[rows, inputs] -> [rows]."""

    def __init__(
        self, widths: Sequence[int], activation: str, dropout: float = 0.0, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.widths = widths
        self.activations = [make_activation(activation) for _ in widths]
        self.dropout = keras.layers.Dropout(dropout) if dropout else None

    def build(self, shape: tuple[int | None, int]) -> None:
        shapes = list(pairwise([shape[-1], *self.widths, 1]))
        self.kernels = [self.add_weight(shape=each, name="kernel") for each in shapes]
        self.biases = [
            self.add_weight(shape=each[1:], initializer="zeros", name="bias") for each in shapes
        ]
        for activation, width in zip(self.activations, self.widths, strict=True):
            activation.build((None, width))

    def call(self, x: Tensor, training: bool = False) -> Tensor:
        return self.after(partial(_affine, x), training=training)

    def after(
        self, first: FirstLayer, copies: Tensor | None = None, training: bool = False
    ) -> Tensor:
        """For a caller that has a cheaper way to apply the first layer's kernel and bias."""
        kernels = list(map(ops.convert_to_tensor, self.kernels))
        biases = list(map(ops.convert_to_tensor, self.biases))
        layer = first
        for depth, activation in enumerate(self.activations):
            kernel, bias, next_kernel = kernels[depth], biases[depth], kernels[depth + 1]
            if not isinstance(activation, Dice):
                x = activation(layer(kernel, bias))
            elif training:
                x = activation(layer(kernel, bias), copies)
            else:
                kernel, bias, kernels[depth + 1], gate = activation.folded(
                    kernel, bias, next_kernel
                )
                x = gate(layer(kernel, bias))
            if self.dropout and training:
                x = self.dropout(x, training=True)
            layer = partial(_affine, x)
        return ops.reshape(ops.matmul(x, kernels[-1]) + biases[-1], (-1,))


def _affine(x: Tensor, kernel: Tensor, bias: Tensor) -> Tensor:
    return ops.add(multiply(x, kernel), bias)


def multiply(x: Tensor, kernel: Tensor) -> Tensor:
    if not tricks().bfloat16:
        return ops.matmul(x, kernel)
    return ops.cast(ops.matmul(ops.cast(x, "bfloat16"), ops.cast(kernel, "bfloat16")), "float32")
