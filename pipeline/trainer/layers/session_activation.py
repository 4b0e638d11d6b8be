"""DSIN's session interest activation unit."""

from typing import Any

import keras
from keras import ops

from pipeline.trainer.layers.activations import Tensor
from pipeline.trainer.layers.gather import gather
from pipeline.trainer.layers.local_activation import LocalActivation
from pipeline.trainer.layers.softmax import masked_softmax

_MLP_WIDTHS = (64, 16)


class SessionActivation(keras.layers.Layer):
    """The weights `softmax_k(I_k W x)` (DSIN, eq. 8 and 9), or an MLP in place of `I_k W x`."""

    def __init__(self, form: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.mlp = LocalActivation(_MLP_WIDTHS, "prelu") if form == "mlp" else None

    def build(self, queries_shape: tuple[int | None, int]) -> None:
        if self.mlp:
            self.mlp.build(queries_shape)
        else:
            shape = (queries_shape[-1],) * 2
            self.kernel = self.add_weight(shape=shape, initializer="identity", name="kernel")

    def call(
        self,
        queries: Tensor,
        interests: Tensor,
        history: Tensor,
        real: Tensor,
        prior: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        """Takes [impressions, width], [histories, sessions, width] and each impression's history.

        A `prior` is added to the logits. Returns the weights, [impressions, sessions], which are
        zero where `real` is false, and each impression's interests, [impressions, sessions, width].
        """
        _, sessions, width = interests.shape
        if self.mlp:
            pair_query = ops.arange(ops.shape(queries)[0] * sessions, dtype="int32") // sessions
            pair_event = ops.reshape(history[:, None] * sessions + ops.arange(sessions), (-1,))
            flat = ops.reshape(interests, (-1, width))
            logits, own = self.mlp(queries, flat, pair_query, pair_event)
            logits = ops.reshape(logits, (-1, sessions))
            own = ops.reshape(own, (-1, sessions, width))
        else:
            own = gather(interests, history)
            logits = ops.sum(own * ops.matmul(queries, ops.transpose(self.kernel))[:, None], -1)
        return masked_softmax(logits if prior is None else logits + prior, real), own
