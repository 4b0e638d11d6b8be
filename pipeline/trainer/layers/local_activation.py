"""DIN's local activation unit."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from pipeline.trainer.layers.activations import Tensor
from pipeline.trainer.layers.gather import gather
from pipeline.trainer.layers.mlp import Mlp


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
    ) -> tuple[Tensor, Tensor]:
        """Takes [queries, width] and [events, width], and for each pair an index into both.

        Returns each pair's weight, [pairs], and its event, [pairs, width].
        """
        paired_events = gather(events, pair_event)
        products = gather(queries, pair_query) * paired_events

        def first_layer(kernel: Tensor, bias: Tensor) -> Tensor:
            for_query, for_event, for_product = _factored(kernel)
            return (
                gather(ops.matmul(queries, for_query) + bias, pair_query)
                + gather(ops.matmul(events, for_event), pair_event)
                + self.mlp.multiply(products, for_product)
            )

        return self.mlp.after(first_layer, copies, training), paired_events

    def all_pairs(self, queries: Tensor, events: Tensor) -> Tensor:
        """[rows, queries, width] and [rows, events, width] -> [rows, queries, events].

        Either way, memory follows the number of pairs.
        """
        return ops.cond(
            ops.shape(queries)[1] < queries.shape[-1],
            lambda: self._few_queries(queries, events),
            lambda: self._many_queries(queries, events),
        )

    def _few_queries(self, queries: Tensor, events: Tensor) -> Tensor:
        products = queries[:, :, None] * events[:, None]

        def first_layer(kernel: Tensor, bias: Tensor) -> Tensor:
            for_query, for_event, for_product = _factored(kernel)
            of_query = ops.matmul(queries, for_query) + bias
            of_event = ops.matmul(events, for_event)
            whole = ops.matmul(products, for_product) + of_query[:, :, None] + of_event[:, None]
            return ops.reshape(whole, (-1, bias.shape[0]))

        return ops.reshape(self.mlp.after(first_layer), ops.shape(products)[:3])

    def _many_queries(self, queries: Tensor, events: Tensor) -> Tensor:
        """Each half of the events is a branch of the graph, for a core of its own."""
        with_one = ops.concatenate([queries, ops.ones_like(queries[..., :1])], axis=2)
        middle = ops.shape(events)[1] // 2
        halves = (events[:, :middle], events[:, middle:])
        return ops.concatenate([self._branch(with_one, half) for half in halves], axis=2)

    def _branch(self, with_one: Tensor, events: Tensor) -> Tensor:
        """Given an event, the first layer is affine in the query. So it is one product a row."""
        rows, count, _ = ops.shape(with_one)
        length, width = ops.shape(events)[1], events.shape[-1]

        def first_layer(kernel: Tensor, bias: Tensor) -> Tensor:
            for_query, for_event, for_product = _factored(kernel)
            by_channel = ops.transpose(events, (0, 2, 1))[..., None]
            slopes = by_channel * for_product[:, None] + for_query[:, None]
            offsets = (ops.matmul(events, for_event) + bias)[:, None]
            affine = ops.concatenate([slopes, offsets], axis=1)
            affine = ops.reshape(affine, (rows, width + 1, length * bias.shape[0]))
            return ops.reshape(ops.matmul(with_one, affine), (-1, bias.shape[0]))

        return ops.reshape(self.mlp.after(first_layer), (rows, count, length))


def _factored(kernel: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    w1, w2, w3, w4 = ops.split(kernel, 4)
    return w1 + w3, w2 - w3, w4
