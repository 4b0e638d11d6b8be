"""DSIN's session interest activation unit."""

from typing import Any

import keras
from keras import ops

from pipeline.trainer.layers.backend import Tensor, dots, gather
from pipeline.trainer.layers.local_activation import LocalActivation

_MLP_WIDTHS = (64, 16)


class SessionActivation(keras.layers.Layer):
    """The logits `I_k W x` (DSIN, eq. 8 and 9), or an MLP in their place."""

    def __init__(self, form: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.mlp = LocalActivation(_MLP_WIDTHS, "prelu") if form == "mlp" else None

    def build(self, queries_shape: tuple[int | None, int]) -> None:
        if self.mlp:
            self.mlp.build(queries_shape)
        else:
            shape = (queries_shape[-1],) * 2
            self.kernel = self.add_weight(shape=shape, initializer="identity", name="kernel")

    def call(self, queries: Tensor, interests: Tensor, history: Tensor) -> tuple[Tensor, Tensor]:
        """Takes [impressions, width], [histories, sessions, width] and each impression's history.

        Returns the logits, [impressions, sessions], and each impression's own interests.
        """
        _, sessions, width = interests.shape
        own = gather(interests, history)
        if not self.mlp:
            return dots(own, ops.matmul(queries, ops.transpose(self.kernel))), own
        pair_query = ops.arange(ops.shape(queries)[0] * sessions, dtype="int32") // sessions
        pair_session = ops.reshape(history[:, None] * sessions + ops.arange(sessions), (-1,))
        logits = self.mlp(queries, ops.reshape(interests, (-1, width)), pair_query, pair_session)
        return ops.reshape(logits, (-1, sessions)), own
