"""DSIN's session interest extractor."""

from typing import Any, NamedTuple

import keras
from keras import ops

from pipeline.trainer.layers.activations import Tensor
from pipeline.trainer.layers.gather import gather
from pipeline.trainer.layers.softmax import FAR_BELOW

_INITIAL_SCALE = 0.15  # near the embeddings', or interests would drown the other inputs


class Grid(NamedTuple):
    """Some sessions, padded to one length."""

    event: Tensor  # [sessions, longest] -> events
    real: Tensor  # [sessions, longest], boolean


class Grids(NamedTuple):
    """The sessions of more than one event. A lone event attends to itself."""

    by_length: tuple[Grid, ...]
    cell: Tensor  # [events] -> all events, followed by each grid's cells


class SessionExtractor(keras.layers.Layer):
    """One Transformer block within each session, then the mean of its events (DSIN, eq. 3 to 6).

    Only the attention itself sees padding. Both residual branches start at zero, so that a
    session's interest starts out near its events, where a candidate can be matched with it.
    """

    def __init__(self, heads: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.heads = heads

    def build(self, events_shape: tuple[int | None, int]) -> None:
        self.width = width = events_shape[-1]
        self.query, self.key, self.value = (
            keras.layers.Dense(width, use_bias=False) for _ in range(3)
        )
        self.merge_heads = keras.layers.Dense(width, use_bias=False, kernel_initializer="zeros")
        self.widen = keras.layers.Dense(4 * width, activation="relu")
        self.narrow = keras.layers.Dense(width, kernel_initializer="zeros")
        scale = keras.initializers.Constant(_INITIAL_SCALE)
        self.norms = [
            keras.layers.LayerNormalization(epsilon=1e-6, gamma_initializer=scale) for _ in range(2)
        ]
        for layer in (self.query, self.key, self.value, self.merge_heads, self.widen, *self.norms):
            layer.build((None, width))
        self.narrow.build((None, 4 * width))

    def call(self, events: Tensor, session: Tensor, lengths: Tensor, grids: Grids) -> Tensor:
        """Takes [events, width], their sessions and those sessions' lengths: [sessions, width]."""
        x = self.norms[0](events + self.merge_heads(self._attend(events, grids)))
        x = self.norms[1](x + self.narrow(self.widen(x)))
        total = ops.segment_sum(x, session, ops.shape(lengths)[0])
        return total / ops.cast(lengths, x.dtype)[:, None]

    def _attend(self, events: Tensor, grids: Grids) -> Tensor:
        queries = self.query(events) * (self.width // self.heads) ** -0.5
        keys, values = self.key(events), self.value(events)
        cells = [self._within(grid, queries, keys, values) for grid in grids.by_length]
        return gather(ops.concatenate([values, *cells]), grids.cell)

    def _within(self, grid: Grid, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        def by_head(rows: Tensor) -> Tensor:
            rows = ops.reshape(rows, (-1, self.heads, self.width // self.heads))
            return ops.transpose(gather(rows, grid.event), (0, 2, 1, 3))

        logits = ops.matmul(by_head(queries), ops.transpose(by_head(keys), (0, 1, 3, 2)))
        hidden = ops.cast(ops.logical_not(grid.real), logits.dtype) * FAR_BELOW
        attended = ops.matmul(ops.softmax(logits + hidden[:, None, None, :]), by_head(values))
        return ops.reshape(ops.transpose(attended, (0, 2, 1, 3)), (-1, self.width))
