"""DSIN's session interest extractor."""

from itertools import pairwise
from typing import Any

import keras
from keras import ops

from pipeline.trainer.layers.backend import Tensor, gather, places_of
from pipeline.trainer.layers.packing import Packing
from pipeline.trainer.layers.softmax import FAR_BELOW

_INITIAL_SCALE = 0.15  # near the embeddings', or interests would drown the other inputs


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
            keras.layers.Dense(width, use_bias=False, name=n) for n in ("query", "key", "value")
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

    def call(self, events: Tensor, mask: Tensor, cells: Packing, training: bool = False) -> Tensor:
        """Takes the [cells, width] of a [sessions, events] mask, and gives [sessions, width]."""
        lengths = ops.sum(ops.cast(mask, "int32"), axis=1)
        queries = self.query(events) * (self.width // self.heads) ** -0.5
        projections = [queries, self.key(events), self.value(events)]
        if cells.keeps_padding:
            grids = [ops.reshape(each, (-1, mask.shape[1], self.width)) for each in projections]
            attended = self._attend(grids, mask)
        else:
            # Short sessions apart spare a batch much padding. A request gains more from few ops.
            limits = [(mask.shape[1] + 1) // 2] * training + [mask.shape[1]]
            attended = self._attend_by_length(projections, lengths, cells, limits)
        x = self.norms[0](events + self.merge_heads(attended))
        x = self.norms[1](x + self.narrow(self.widen(x)))
        return cells.sum_rows(x) / ops.cast(ops.maximum(lengths, 1), x.dtype)[:, None]

    def _attend_by_length(
        self, projections: list[Tensor], lengths: Tensor, cells: Packing, limits: list[int]
    ) -> Tensor:
        """Pads each session to the first limit that holds it. A lone event attends to itself."""
        first_cell = ops.cumsum(lengths) - lengths
        results = [projections[-1]]
        count = ops.shape(cells.row)[0]
        result_of_cell = ops.arange(count, dtype="int32")
        for shorter, limit in pairwise([1, *limits]):
            belongs = (lengths > shorter) & (lengths <= limit)
            members = places_of(belongs)
            real = ops.arange(limit) < gather(lengths, members)[:, None]
            grid = gather(first_cell, members)[:, None] + ops.arange(limit) * ops.cast(
                real, "int32"
            )
            results.append(self._attend([gather(each, grid) for each in projections], real))

            member = gather(ops.cumsum(ops.cast(belongs, "int32")) - 1, cells.row)
            result = count + member * limit + cells.column
            result_of_cell = ops.where(gather(belongs, cells.row), result, result_of_cell)
            count += ops.shape(members)[0] * limit
        return gather(ops.concatenate(results), result_of_cell)

    def _attend(self, projections: list[Tensor], real: Tensor) -> Tensor:
        """Queries, keys and values of [sessions, events, width] -> [sessions * events, width]."""
        by_head = (-1, real.shape[1], self.heads, self.width // self.heads)
        queries, keys, values = (
            ops.transpose(ops.reshape(each, by_head), (0, 2, 1, 3)) for each in projections
        )
        logits = ops.matmul(queries, ops.transpose(keys, (0, 1, 3, 2)))
        hidden = ops.cast(ops.logical_not(real), logits.dtype) * FAR_BELOW
        attended = ops.matmul(ops.softmax(logits + hidden[:, None, None, :]), values)
        return ops.reshape(ops.transpose(attended, (0, 2, 1, 3)), (-1, self.width))
