"""DIN's local activation unit."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from pipeline.trainer.layers.backend import Tensor, gather
from pipeline.trainer.layers.mlp import Mlp, multiply


class LocalActivation(keras.layers.Layer):
    """The weight `a(e, q)`: an MLP over `[q, e, q - e, q * e]` (DIN, eq. 3).

    The first layer is computed as `(W1 + W3) q + (W2 - W3) e + W4 (q * e)`, so the wide
    concatenation never exists and only the last term is computed for each pair.
    """

    def __init__(self, widths: Sequence[int], activation: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.mlp = Mlp(widths, activation)

    def build(self, queries_shape: tuple[int | None, int]) -> None:
        self.mlp.build((None, 4 * queries_shape[-1]))

    def call(
        self,
        queries: Tensor,
        events: Tensor,
        pair_query: Tensor,
        pair_event: Tensor,
        copies: Tensor | None = None,
        training: bool = False,
    ) -> Tensor:
        """[queries, width], [events, width] and each pair's index into both -> [pairs]."""
        products = gather(queries, pair_query) * gather(events, pair_event)

        def first_layer(kernel: Tensor, bias: Tensor) -> Tensor:
            for_query, for_event, for_product = _factored(kernel)
            of_query = gather(ops.matmul(queries, for_query) + bias, pair_query)
            of_event = gather(ops.matmul(events, for_event), pair_event)
            return of_query + of_event + multiply(products, for_product)

        return self.mlp.after(first_layer, copies, training)

    def of_all_pairs(self, queries: Tensor, events: Tensor) -> Tensor:
        """[queries, width] and [events, width] -> [queries, events], at inference.

        Given an event, the first layer is affine in the query. So one product serves all pairs.
        """
        with_one = ops.concatenate([queries, ops.ones_like(queries[:, :1])], axis=1)

        def first_layer(kernel: Tensor, bias: Tensor) -> Tensor:
            for_query, for_event, for_product = _factored(kernel)
            slopes = ops.transpose(events)[..., None] * for_product[:, None] + for_query[:, None]
            offsets = ops.matmul(events, for_event) + bias
            affine = ops.concatenate([slopes, offsets[None]])
            affine = ops.reshape(affine, (with_one.shape[1], -1))
            return ops.reshape(ops.matmul(with_one, affine), (-1, bias.shape[0]))

        shape = (ops.shape(queries)[0], ops.shape(events)[0])
        return ops.reshape(self.mlp.after(first_layer), shape)


def _factored(kernel: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    w1, w2, w3, w4 = ops.split(kernel, 4)
    return w1 + w3, w2 - w3, w4
