"""DIN's local activation unit."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from pipeline.trainer.layers.activations import Tensor
from pipeline.trainer.layers.mlp import Mlp


class LocalActivation(keras.layers.Layer):
    """The weight `a(e, q)`: an MLP over `[q, e, q - e, q * e]` (DIN, eq. 3).

    The first layer is computed as `(W1 + W3) q + (W2 - W3) e + W4 (q * e)`, so the wide
    concatenation never exists and only the last term is computed for each pair.
    """

    def __init__(self, widths: Sequence[int], activation: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.first_width = widths[0]
        self.rest = Mlp(widths, activation, first_layer=False)

    def build(self, queries_shape: tuple[int | None, int]) -> None:
        self.kernel = self.add_weight(
            shape=(4 * queries_shape[-1], self.first_width), name="kernel"
        )
        self.bias = self.add_weight(shape=(self.first_width,), initializer="zeros", name="bias")
        self.rest.build((None, self.first_width))

    def call(
        self,
        queries: Tensor,
        events: Tensor,
        pair_query: Tensor,
        pair_event: Tensor,
        real: Tensor | None = None,
        training: bool = False,
    ) -> tuple[Tensor, Tensor]:
        """Takes [queries, width] and [events, width], and for each pair an index into both.

        Returns each pair's weight, [pairs], and its event, [pairs, width].
        """
        w1, w2, w3, w4 = ops.split(self.kernel, 4)
        paired_events = ops.take(events, pair_event, axis=0)
        hidden = (
            ops.take(ops.matmul(queries, w1 + w3) + self.bias, pair_query, axis=0)
            + ops.take(ops.matmul(events, w2 - w3), pair_event, axis=0)
            + ops.matmul(ops.take(queries, pair_query, axis=0) * paired_events, w4)
        )
        return self.rest(hidden, real, training=training), paired_events
