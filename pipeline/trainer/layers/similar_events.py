"""Attention over the events that share a category with the candidate (as in SIM, 2006.05639)."""

from collections.abc import Callable

import keras
from keras import ops, tree

from pipeline.trainer.layers.backend import (
    Tensor,
    dots,
    gather,
    sparse_product,
    tricks,
    weighted_sum,
)
from pipeline.trainer.layers.packing import Packing
from pipeline.trainer.layers.softmax import masked_softmax


class SimilarEvents(keras.layers.Layer):
    """A softmax of `e W q` within each kind of event, so that clicks and skips do not cancel."""

    def build(self, candidates_shape: tuple[int | None, int]) -> None:
        shape = (candidates_shape[-1],) * 2
        self.kernel = self.add_weight(shape=shape, initializer="identity", name="kernel")

    def call(
        self,
        candidates: Tensor,
        vectors: Tensor,
        event: Tensor,
        real: Tensor,
        training: bool = False,
    ) -> Tensor:
        """`event` is [impressions, kinds, events] -> `vectors`.

        Gives [impressions, 2 * kinds * width]: each mean, and its product with the candidate.
        """
        (_, kinds, events), width = event.shape, candidates.shape[1]
        event, real = (ops.reshape(each, (-1, events)) for each in (event, real))
        for_each_kind = ops.concatenate([candidates] * kinds, axis=1)
        queries = ops.matmul(ops.reshape(for_each_kind, (-1, width)), self.kernel)
        if training and not tricks().fixed_shapes:
            pooled = _pooled_with_a_sparse_gradient(vectors, queries, event, real)
        else:
            pooled, _ = _attend(gather(vectors, event), queries, real)
        pooled = ops.reshape(pooled, (-1, kinds * width))
        return ops.concatenate([pooled, pooled * for_each_kind], axis=1)


def _attend(events: Tensor, queries: Tensor, real: Tensor) -> tuple[Tensor, Tensor]:
    weights = masked_softmax(dots(events, queries), real)
    return weighted_sum(events, weights), weights


def _pooled_with_a_sparse_gradient(
    vectors: Tensor, queries: Tensor, event: Tensor, real: Tensor
) -> Tensor:
    """The gradient goes straight to `vectors`, and never has a row for each event."""

    @ops.custom_gradient
    def pool(vectors: Tensor, queries: Tensor) -> tuple[Tensor, Callable]:
        events, cells = gather(vectors, event), Packing(real)
        pooled, weights = _attend(events, queries, real)

        def to_vectors(shares: Tensor, rows: Tensor) -> Tensor:
            count = ops.shape(vectors)[0]
            return sparse_product(cells.pack(event), cells.row, cells.pack(shares), count, rows)

        def gradient(*upstream: Tensor) -> tuple[Tensor, Tensor]:
            d_pooled = ops.convert_to_tensor(tree.flatten(upstream)[0])
            d_mean = ops.sum(pooled * d_pooled, axis=1, keepdims=True)
            d_logits = weights * (dots(events, d_pooled) - d_mean)
            d_vectors = to_vectors(weights, d_pooled) + to_vectors(d_logits, queries)
            return d_vectors, weighted_sum(events, d_logits)

        return pooled, gradient

    return pool(vectors, queries)
