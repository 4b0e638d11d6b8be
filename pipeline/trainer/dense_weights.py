"""A ranker's own weights, by name, and the optimiser that trains them."""

import re
from collections import Counter
from collections.abc import Sequence

import keras
import numpy as np
import tensorflow as tf

from pipeline.trainer.models.ranker import Ranker

State = dict[str, np.ndarray]


def weight_names(variables: Sequence[keras.Variable]) -> list[str]:
    """Their paths, less the numbers that Keras gives layers by how many the process has made."""
    seen, names = Counter[str](), []
    for variable in variables:
        path = re.sub(r"_\d+/", "/", variable.path)
        seen[path] += 1
        names.append(f"{path}#{seen[path]}")
    return names


def saved_weights(ranker: Ranker, state: State) -> tuple[list[np.ndarray], ...]:
    """The trainable and the other weights, as `stateless_call` takes them."""
    groups = {"average": ranker.trainable_variables, "moving": ranker.non_trainable_variables}
    return tuple(
        [state[f"{group}/{name}"] for name in weight_names(variables)]
        for group, variables in groups.items()
    )


class DenseWeights:
    """Keras's Adam, with its moving average.

    It trains all the weights as one vector, as each variable would add twenty ops to trace.
    """

    def __init__(self, ranker: Ranker, learning_rate: float) -> None:
        self.moving = ranker.non_trainable_variables
        weights = ranker.trainable_variables
        self._shapes = dict(zip(weight_names(weights), (w.shape for w in weights), strict=True))
        self.vector = keras.Variable(np.concatenate([w.numpy().ravel() for w in weights]), name="w")
        self._adam = keras.optimizers.Adam(learning_rate, use_ema=True)
        self._adam.build([self.vector])
        self._slots = {slot.name.removeprefix("w_"): slot for slot in self._adam.variables[2:]}
        self.average.assign(self.vector)

    @property
    def average(self) -> keras.Variable:
        return self._slots["average"]

    def split(self, vector: tf.Tensor) -> list[tf.Tensor]:
        parts = tf.split(vector, [int(np.prod(shape)) for shape in self._shapes.values()])
        return list(map(tf.reshape, parts, self._shapes.values()))

    def learn(self, gradient: tf.Tensor, moving: list[tf.Tensor], averaging: tf.Tensor) -> None:
        """The average follows closely at first, when the weights change quickly."""
        steps = tf.cast(self._adam.iterations, tf.float32)
        self._adam.ema_momentum = 1 - tf.maximum(averaging, 4 / (steps + 4))
        self._adam.apply([gradient], [self.vector])
        for variable, value in zip(self.moving, moving, strict=True):
            variable.assign(value)

    def state(self) -> State:
        state = {"steps": self._adam.iterations.numpy()}
        for slot, vector in self._slots.items():
            parts = zip(self._shapes, self.split(vector.value), strict=True)
            state |= {f"{slot}/{name}": part.numpy() for name, part in parts}
        moving = zip(weight_names(self.moving), self.moving, strict=True)
        return state | {f"moving/{name}": variable.numpy() for name, variable in moving}

    def restore(self, state: State) -> None:
        self._adam.iterations.assign(state["steps"])
        for slot, vector in self._slots.items():
            vector.assign(np.concatenate([state[f"{slot}/{n}"].ravel() for n in self._shapes]))
        self.vector.assign(self.average)
        for name, variable in zip(weight_names(self.moving), self.moving, strict=True):
            variable.assign(state[f"moving/{name}"])
