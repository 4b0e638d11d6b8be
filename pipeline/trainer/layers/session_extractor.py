"""DSIN's session interest extractor."""

from typing import Any

import keras
from keras import ops

from pipeline.trainer.layers.activations import Tensor
from pipeline.trainer.layers.softmax import FAR_BELOW


class SessionExtractor(keras.layers.Layer):
    """One Transformer block within each session, then the mean of its events (DSIN, eq. 3 to 6).

    Only the attention itself sees padding; all else runs on real events.
    """

    def __init__(self, heads: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.heads = heads

    def build(self, events_shape: tuple[int | None, int]) -> None:
        self.width = width = events_shape[-1]
        self.projections = keras.layers.Dense(3 * width, use_bias=False)
        self.merge_heads = keras.layers.Dense(width, use_bias=False)
        self.widen = keras.layers.Dense(4 * width, activation="relu")
        self.narrow = keras.layers.Dense(width)
        self.norms = [keras.layers.LayerNormalization(epsilon=1e-6) for _ in range(2)]
        for layer in (self.projections, self.merge_heads, self.widen, *self.norms):
            layer.build((None, width))
        self.narrow.build((None, 4 * width))

    def call(self, events: Tensor, session: Tensor, position: Tensor, real: Tensor) -> Tensor:
        """Takes [events, width], sorted by session and position, and gives [sessions, width].

        `real` is [sessions, longest]: true where a session has an event at that position.
        """
        x = self.norms[0](events + self.merge_heads(self._attend(events, session, position, real)))
        x = self.norms[1](x + self.narrow(self.widen(x)))
        lengths = ops.sum(ops.cast(real, x.dtype), axis=1, keepdims=True)
        return ops.segment_sum(x, session, ops.shape(real)[0]) / lengths

    def _attend(self, events: Tensor, session: Tensor, position: Tensor, real: Tensor) -> Tensor:
        sessions, longest = ops.shape(real)
        depth = self.width // self.heads
        slot = session * longest + position
        padded = ops.segment_sum(self.projections(events), slot, sessions * longest)
        padded = ops.reshape(padded, (sessions, longest, 3, self.heads, depth))
        query, key, value = ops.unstack(ops.transpose(padded, (2, 0, 3, 1, 4)))
        logits = ops.einsum("shid,shjd->shij", query * depth**-0.5, key)
        hidden = ops.cast(ops.logical_not(real), logits.dtype) * FAR_BELOW
        weights = ops.softmax(logits + hidden[:, None, None, :])
        attended = ops.transpose(ops.matmul(weights, value), (0, 2, 1, 3))
        return ops.take(ops.reshape(attended, (-1, self.width)), slot, axis=0)
