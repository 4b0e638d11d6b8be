"""DSIN's session interest interacting layer."""

import keras
import numpy as np
from keras import ops

from pipeline.trainer.layers.backend import Tensor


class BiLstm(keras.layers.Layer):
    """A standard LSTM in each direction, with no peepholes, and their sum (DSIN, eq. 7).

    Both directions advance in one product. That takes a quarter of the ops of Keras's own
    layer, which is most of a ranking's time, and no cuDNN op, which a CPU server cannot run.
    """

    def build(self, sessions_shape: tuple[int | None, int, int]) -> None:
        width = sessions_shape[-1]
        shape, limit = (2, width, 4 * width), (6 / (5 * width)) ** 0.5
        self.kernel, self.recurrent_kernel = (
            self.add_weight(
                shape=shape, initializer=keras.initializers.RandomUniform(-limit, limit), name=name
            )
            for name in ("kernel", "recurrent_kernel")
        )
        # The gates are input, forget and output, then the new content. It starts by remembering.
        remembering = np.broadcast_to(np.repeat([0.0, 1.0, 0.0, 0.0], width), (2, 1, 4 * width))
        self.bias = self.add_weight(
            shape=remembering.shape, initializer=lambda *_, **__: remembering, name="bias"
        )

    def call(self, sessions: Tensor, real: Tensor) -> Tensor:
        """[histories, sessions, width], whose real sessions come first, to the same shape."""
        _, steps, width = sessions.shape
        by_step = ops.transpose(sessions, (1, 0, 2))
        both = ops.reshape(ops.stack([by_step, ops.flip(by_step, 0)]), (2, -1, width))
        inputs = ops.reshape(ops.matmul(both, self.kernel) + self.bias, (2, steps, -1, 4 * width))
        keep = ops.cast(ops.transpose(real), sessions.dtype)[..., None]
        keeps = ops.unstack(ops.stack([keep, ops.flip(keep, 0)]), steps, axis=1)
        states: list[Tensor] = []
        cell = 0.0
        for z, kept in zip(ops.unstack(inputs, steps, axis=1), keeps, strict=True):
            if states:
                z += ops.matmul(states[-1], self.recurrent_kernel)
            enter, forget, leave, content = ops.split(z, 4, axis=2)
            # A cell of zero gives a state of zero, so padding leaves no trace.
            cell = (ops.sigmoid(forget) * cell + ops.sigmoid(enter) * ops.tanh(content)) * kept
            states.append(ops.sigmoid(leave) * ops.tanh(cell))
        one_way, other_way = ops.unstack(ops.stack(states, axis=2), 2)
        return one_way + ops.flip(other_way, 1)
