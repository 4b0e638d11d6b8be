"""What DSIN adds to an event to say where it stands."""

from typing import Any

import keras
import numpy as np
from keras import ops

from pipeline.trainer.layers.backend import Tensor, gather


class BiasEncoding(keras.layers.Layer):
    """Adds `BE[k, t, c] = wK[k] + wT[t] + wC[c]` (DSIN, eq. 2), from the newest `k` and `t`."""

    def __init__(self, sessions: int, session_length: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.sessions, self.session_length = sessions, session_length

    def build(self, events_shape: tuple[int | None, int]) -> None:
        shapes = {"session": (self.sessions, 1), "position": (self.session_length, 1)}
        self.session_bias, self.position_bias, self.channel_bias = (
            self.add_weight(shape=shape, initializer="zeros", name=name)
            for name, shape in {**shapes, "channel": events_shape[-1:]}.items()
        )

    def call(self, events: Tensor, session: Tensor, position: Tensor) -> Tensor:
        """Takes [events, width], and each event's `k` and `t`."""
        biases = self.session_bias[:, None] + self.position_bias + self.channel_bias
        biases = ops.reshape(biases, (-1, events.shape[1]))
        return events + gather(biases, session * self.session_length + position)


class PositionEncoding(keras.layers.Layer):
    """Adds the Transformer's sines and cosines of the position: DSIN's ablation."""

    def __init__(self, sessions: int, session_length: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.session_length = session_length

    def build(self, events_shape: tuple[int | None, int]) -> None:
        channel = np.arange(events_shape[-1])
        angle = np.arange(self.session_length)[:, None] / 1e4 ** (channel // 2 * 2 / len(channel))
        self.waves = np.where(channel % 2, np.cos(angle), np.sin(angle)).astype("float32")

    def call(self, events: Tensor, session: Tensor, position: Tensor) -> Tensor:
        return events + gather(ops.cast(self.waves, events.dtype), position)
