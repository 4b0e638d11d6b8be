"""DSIN's session interest activation unit."""

from typing import Any

import keras
from keras import ops

from pipeline.trainer.layers.activations import Tensor
from pipeline.trainer.layers.local_activation import LocalActivation
from pipeline.trainer.layers.softmax import masked_softmax

_MLP_WIDTHS = (64, 16)


class SessionActivation(keras.layers.Layer):
    """`U = sum_k softmax_k(I_k W x) I_k` (DSIN, eq. 8 and 9), or an MLP in place of `I_k W x`."""

    def __init__(self, form: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.mlp = LocalActivation(_MLP_WIDTHS, "prelu") if form == "mlp" else None

    def build(self, queries_shape: tuple[int | None, int]) -> None:
        if self.mlp:
            self.mlp.build(queries_shape)
        else:
            self.kernel = self.add_weight(shape=(queries_shape[-1],) * 2, name="kernel")

    def call(
        self, queries: Tensor, interests: Tensor, history: Tensor, real: Tensor, bias: Tensor = 0.0
    ) -> tuple[Tensor, Tensor]:
        """Takes [impressions, width], [histories, sessions, width] and each impression's history.

        `real` and `bias`, which is added to the logits, are [impressions, sessions]. Returns `U`
        and the weights. With no real session both are zero.
        """
        _, sessions, width = interests.shape
        own = ops.take(interests, history, axis=0)
        if self.mlp:
            pair_query = ops.repeat(ops.arange(ops.shape(queries)[0], dtype="int32"), sessions)
            pair_event = ops.reshape(history[:, None] * sessions + ops.arange(sessions), (-1,))
            logits, _ = self.mlp(
                queries, ops.reshape(interests, (-1, width)), pair_query, pair_event
            )
            logits = ops.reshape(logits, (-1, sessions))
        else:
            projected = ops.matmul(queries, ops.transpose(self.kernel))
            logits = ops.sum(own * projected[:, None], axis=-1)
        weights = masked_softmax(logits + bias, real)
        return ops.sum(own * weights[:, :, None], axis=1), weights
