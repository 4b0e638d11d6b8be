"""Behavior Sequence Transformer (Chen et al., arXiv 1905.06874)."""

import keras
from keras import ops

from pipeline.interest import Attended, History, Interest
from pipeline.trainer.layers.age_gain import AGE_BUCKETS, PACE, age_bucket
from pipeline.trainer.layers.backend import Tensor, gather
from pipeline.trainer.layers.softmax import masked_softmax

_INITIAL_SCALE = 0.15  # near the embeddings', or the interests would drown the other inputs


class Bst(Interest):
    """One Transformer block over a candidate and its events, whose positions are their ages.

    The interests are the candidate's output, and the mean of the events' outputs.
    """

    def build(self) -> None:
        width, dense = self.width, keras.layers.Dense
        shape = (AGE_BUCKETS + 1, width)  # the last is the candidate's
        self.positions = self.add_weight(shape=shape, initializer="zeros", name="positions")
        self.projections = dense(3 * width, use_bias=False, name="projections")
        self.merge_heads = dense(width, use_bias=False, name="merge_heads")
        self.widen = dense(4 * width, activation="leaky_relu", name="widen")
        self.narrow = dense(width, kernel_initializer="zeros", name="narrow")
        scale = keras.initializers.Constant(_INITIAL_SCALE)
        self.norms = [
            keras.layers.LayerNormalization(epsilon=1e-6, gamma_initializer=scale) for _ in range(2)
        ]
        for layer in (self.projections, self.merge_heads, self.widen, *self.norms):
            layer.build((None, None, width))
        self.narrow.build((None, None, 4 * width))

    def call(self, candidates: Tensor, history: History, training: bool = False) -> Attended:
        mask, first = history.mask, [[0, 0], [1, 0]]
        position = ops.pad(age_bucket(history.ages), first, constant_values=AGE_BUCKETS)
        x = ops.concatenate([candidates[:, None], history.events], axis=1)
        x += gather(PACE * self.positions, position)
        attended, attention = self._attend(x, ops.pad(mask, first, constant_values=True))
        x = self.norms[0](x + self.merge_heads(attended))  # eq. 5
        x = self.norms[1](x + self.narrow(self.widen(x)))  # eq. 6

        real = ops.cast(mask, x.dtype)[..., None]
        mean = ops.sum(x[:, 1:] * real, axis=1) / ops.maximum(ops.sum(real, axis=1), 1)
        return Attended([x[:, 0], mean], ops.mean(attention[:, :, 0, 1:], axis=1))

    def _attend(self, x: Tensor, real: Tensor) -> tuple[Tensor, Tensor]:
        """Multi-head self-attention (eq. 1 to 3), and its [impressions, heads, from, to]."""
        length, heads = x.shape[1], self.model.heads
        depth = self.width // heads
        by_head = ops.reshape(self.projections(x), (-1, length, 3, heads, depth))
        queries, keys, values = ops.unstack(ops.transpose(by_head, (2, 0, 3, 1, 4)), 3)
        logits = ops.matmul(queries * depth**-0.5, ops.transpose(keys, (0, 1, 3, 2)))
        attention = masked_softmax(logits, real[:, None, None])
        attended = ops.transpose(ops.matmul(attention, values), (0, 2, 1, 3))
        return ops.reshape(attended, (-1, length, self.width)), attention
