"""A multi-layer perceptron with one output."""

from collections.abc import Sequence
from typing import Any

import keras

from pipeline.trainer.layers.activations import Dice, Tensor, make_activation


class Mlp(keras.layers.Layer):
    """[rows, inputs] -> [rows]. With `first_layer=False` the caller has applied the first one."""

    def __init__(
        self,
        widths: Sequence[int],
        activation: str,
        dropout: float = 0.0,
        first_layer: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.stack = []
        for depth, width in enumerate(widths):
            if depth or first_layer:
                self.stack.append(keras.layers.Dense(width))
            self.stack.append(make_activation(activation))
            if dropout:
                self.stack.append(keras.layers.Dropout(dropout))
        self.stack.append(keras.layers.Dense(1))

    def build(self, shape: tuple[int | None, int]) -> None:
        for layer in self.stack:
            layer.build(shape)
            shape = (None, getattr(layer, "units", shape[-1]))

    def use_mixed_precision(self) -> None:
        """The hidden layers multiply in bfloat16; their weights and the output stay float32."""
        for layer in self.stack[:-1]:
            if isinstance(layer, keras.layers.Dense):
                layer.dtype_policy = "mixed_bfloat16"

    def call(self, x: Tensor, real: Tensor | None = None, training: bool = False) -> Tensor:
        for layer in self.stack:
            x = layer(x, training=training, **({"real": real} if isinstance(layer, Dice) else {}))
        return keras.ops.reshape(x, (-1,))
