"""Attention over the events that share a category with the candidate (as in SIM, 2006.05639)."""

import keras
from keras import ops

from pipeline.trainer.layers.backend import Tensor
from pipeline.trainer.layers.softmax import masked_softmax


class SimilarEvents(keras.layers.Layer):
    """A softmax of `e W q` within each kind of event, so that clicks and skips do not cancel."""

    def build(self, candidates_shape: tuple[int | None, int]) -> None:
        shape = (candidates_shape[-1],) * 2
        self.kernel = self.add_weight(shape=shape, initializer="identity", name="kernel")

    def call(self, candidates: Tensor, events: Tensor, real: Tensor) -> Tensor:
        """`events` is [impressions, kinds, events, width].

        Gives [impressions, 2 * kinds * width]: each mean, and its product with the candidate.
        """
        _, kinds, _, width = events.shape
        queries = ops.matmul(candidates, self.kernel)[:, None, None]
        weights = masked_softmax(ops.sum(events * queries, axis=3), real)
        pooled = ops.sum(events * weights[..., None], axis=2)
        both = ops.concatenate([pooled, pooled * candidates[:, None]], axis=1)
        return ops.reshape(both, (-1, 2 * kinds * width))
