"""A multi-layer perceptron with one output."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import keras
from keras import ops

from pipeline.trainer.layers.activations import Dice, Tensor, make_activation

FirstLayer = Callable[[Tensor, Tensor], Tensor]  # kernel and bias -> [rows, width]


class Mlp(keras.layers.Layer):
    """[rows, inputs] -> [rows]. At inference, Dice's constants are folded into the kernels."""

    def __init__(
        self, widths: Sequence[int], activation: str, dropout: float = 0.0, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.widths, self.mixed_precision = widths, False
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
        return self.after(partial(self._affine, x), training=training)

    def after(
        self, first: FirstLayer, copies: Tensor | None = None, training: bool = False
    ) -> Tensor:
        """For a caller that has a cheaper way to apply the first layer's kernel and bias."""
        layer, owed = first, 1.0
        for kernel, bias, activation in zip(
            self.kernels, self.biases, self.activations, strict=False
        ):
            kernel = kernel * owed
            if not isinstance(activation, Dice):
                x = activation(layer(kernel, ops.convert_to_tensor(bias)))
            elif training:
                x = activation(layer(kernel, ops.convert_to_tensor(bias)), copies)
            else:
                x, owed = activation.folded(layer, kernel, bias)
            if self.dropout and training:
                x = self.dropout(x, training=True)
            layer = partial(self._affine, x)
        return ops.reshape(ops.matmul(x, self.kernels[-1] * owed) + self.biases[-1], (-1,))

    def _affine(self, x: Tensor, kernel: Tensor, bias: Tensor) -> Tensor:
        return ops.add(self.multiply(x, kernel), bias)

    def multiply(self, x: Tensor, kernel: Tensor) -> Tensor:
        if not self.mixed_precision:
            return ops.matmul(x, kernel)
        product = ops.matmul(ops.cast(x, "bfloat16"), ops.cast(kernel, "bfloat16"))
        return ops.cast(product, "float32")
