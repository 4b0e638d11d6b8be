"""A ranker's own weights, by name, and the optimiser that trains them."""

import re
from collections import Counter
from collections.abc import Sequence

import keras
import numpy as np
import tensorflow as tf

from pipeline.trainer.models.ranker import Ranker

State = dict[str, np.ndarray]
_BETAS, _EPSILON = (0.9, 0.999), 1e-7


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
    """Adam, with a moving average.

    It trains all the weights as one vector and in one op. Keras's takes twenty for each variable.
    """

    def __init__(self, ranker: Ranker, learning_rate: float) -> None:
        self.moving, self._rate = ranker.non_trainable_variables, learning_rate
        weights = ranker.trainable_variables
        self._shapes = dict(zip(weight_names(weights), (w.shape for w in weights), strict=True))
        start = np.concatenate([weight.numpy().ravel() for weight in weights])
        self.vector, self.average = tf.Variable(start), tf.Variable(start)
        self._momentum, self._velocity = (tf.Variable(np.zeros_like(start)) for _ in range(2))
        self._steps = tf.Variable(0, dtype=tf.int64)
        self._slots = {
            "momentum": self._momentum,
            "velocity": self._velocity,
            "average": self.average,
        }

    def split(self, vector: tf.Tensor) -> list[tf.Tensor]:
        parts = tf.split(vector, [int(np.prod(shape)) for shape in self._shapes.values()])
        return list(map(tf.reshape, parts, self._shapes.values()))

    def learn(self, gradient: tf.Tensor, moving: list[tf.Tensor], averaging: tf.Tensor) -> None:
        """The average follows closely at first, when the weights change quickly."""
        steps = tf.cast(self._steps, tf.float32)
        # Raw ops, so that each of several devices updates its own copy.
        tf.raw_ops.ResourceApplyAdam(
            var=self.vector.handle,
            m=self._momentum.handle,
            v=self._velocity.handle,
            beta1_power=_BETAS[0] ** (steps + 1),
            beta2_power=_BETAS[1] ** (steps + 1),
            lr=self._rate,
            beta1=_BETAS[0],
            beta2=_BETAS[1],
            epsilon=_EPSILON,
            grad=tf.distribute.get_replica_context().all_reduce("SUM", gradient),
        )
        change = tf.maximum(averaging, 4 / (steps + 4)) * (self.vector - self.average)
        tf.raw_ops.AssignAddVariableOp(resource=self.average.handle, value=change)
        tf.raw_ops.AssignAddVariableOp(resource=self._steps.handle, value=np.int64(1))
        for variable, value in zip(self.moving, moving, strict=True):
            variable.assign(value)

    def state(self) -> State:
        state = {"steps": self._steps.numpy()}
        for slot, vector in self._slots.items():
            parts = zip(self._shapes, self.split(vector), strict=True)
            state |= {f"{slot}/{name}": part.numpy() for name, part in parts}
        moving = zip(weight_names(self.moving), self.moving, strict=True)
        return state | {f"moving/{name}": variable.numpy() for name, variable in moving}

    def restore(self, state: State) -> None:
        self._steps.assign(int(state["steps"]))
        for slot, vector in self._slots.items():
            vector.assign(np.concatenate([state[f"{slot}/{n}"].ravel() for n in self._shapes]))
        self.vector.assign(self.average)
        for name, variable in zip(weight_names(self.moving), self.moving, strict=True):
            variable.assign(state[f"moving/{name}"])
