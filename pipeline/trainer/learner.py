"""A ranker with its embedding tables and optimisers: one training step, and its saved state."""

from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from pipeline.config import Config
from pipeline.trainer.batches import Example
from pipeline.trainer.embeddings import Table
from pipeline.trainer.layers.activations import Dice
from pipeline.trainer.layers.mlp import Mlp
from pipeline.trainer.models.ranker import Ranker, embedding_sizes
from pipeline.trainer.regularizer import penalty

State = dict[str, np.ndarray]
_BETA_1, _BETA_2, _EPSILON = 0.9, 0.999, 1e-7


class Learner:
    """Adam trains the dense weights, and each `Table` its own rows.

    On several devices each holds a copy of everything and applies the same summed gradients.
    """

    def __init__(
        self,
        config: Config,
        table_rows: dict[str, int],
        strategy: tf.distribute.Strategy,
        example_counts: dict[str, np.ndarray] | None = None,
    ) -> None:
        self.settings, self.strategy = config.training, strategy
        self.example_counts = {n: tf.constant(c) for n, c in (example_counts or {}).items()}
        keras.utils.set_random_seed(config.seed)
        random = np.random.default_rng(config.seed)
        with strategy.scope():
            self.ranker = Ranker(config)
            for layer in self.ranker._flatten_layers():
                if isinstance(layer, Mlp):
                    layer.mixed_precision = config.training.mixed_precision
            self.tables = {
                name: Table(name, (table_rows[name], width), random)
                for name, width in embedding_sizes(config).items()
            }
            self.dense = [weight.value for weight in self.ranker.trainable_weights]
            self.momenta = [tf.Variable(tf.zeros_like(weight)) for weight in self.dense]
            self.velocities = [tf.Variable(tf.zeros_like(weight)) for weight in self.dense]
            self.averages = [tf.Variable(tf.identity(weight)) for weight in self.dense]
            self.steps = tf.Variable(0.0)

    def fuse(self) -> None:
        """Has XLA compile Dice, which then passes over memory a third as often."""
        for layer in self.ranker._flatten_layers():
            if isinstance(layer, Dice):
                layer.fuse(
                    lambda function: tf.function(function, jit_compile=True, autograph=False)
                )

    @tf.function(autograph=False)
    def train_step(self, examples: Iterator[Example], averaging: tf.Tensor) -> tf.Tensor:
        """Learns from one example on each device, and returns the mean loss."""
        strategy = self.strategy
        shares = [next(examples) for _ in range(strategy.num_replicas_in_sync)]
        own = strategy.experimental_distribute_values_from_function(
            lambda context: shares[context.replica_id_in_sync_group]
        )
        return strategy.reduce("MEAN", strategy.run(self._learn, args=(own, averaging)), axis=None)

    def _learn(self, example: Example, averaging: tf.Tensor) -> tf.Tensor:
        vectors = self._vectors(example)
        with tf.GradientTape() as tape:
            tape.watch(vectors)
            logit = self.ranker(example.batch, vectors, training=True).logit
            loss = tf.reduce_mean(tf.nn.sigmoid_cross_entropy_with_logits(example.label, logit))
            objective = loss / self.strategy.num_replicas_in_sync
        dense, sparse = tape.gradient(
            objective, (self.dense, vectors), unconnected_gradients=tf.UnconnectedGradients.ZERO
        )
        replica = tf.distribute.get_replica_context()
        self._adam(replica.all_reduce("SUM", [tf.convert_to_tensor(g) for g in dense]), averaging)
        impressions = replica.all_reduce("SUM", tf.cast(tf.size(logit), tf.float32))
        for name, gradient in sparse.items():
            rows, gradient = example.rows[name], tf.convert_to_tensor(gradient)
            if replica.num_replicas_in_sync > 1:
                rows, place = tf.unique(replica.all_gather(rows, axis=0))
                gathered = replica.all_gather(gradient, axis=0)
                gradient = tf.math.unsorted_segment_sum(gathered, place, tf.size(rows))
            # The gradient of the summed loss, so that Adagrad's start suits any batch size.
            gradient = (gradient + self._penalty_gradient(name, rows)) * impressions
            self.tables[name].learn(rows, gradient, self.settings.embedding_learning_rate)
        return loss

    def _vectors(self, example: Example) -> dict[str, tf.Tensor]:
        return {name: tf.gather(t.vectors, example.rows[name]) for name, t in self.tables.items()}

    def _penalty_gradient(self, name: str, rows: tf.Tensor) -> tf.Tensor | float:
        if not self.example_counts:
            return 0.0
        vectors, counts = tf.gather(self.tables[name].vectors, rows), self.example_counts[name]
        with tf.GradientTape() as tape:
            tape.watch(vectors)
            cost = penalty(vectors, tf.gather(counts, rows), self.settings.regularization)
        return tape.gradient(cost, vectors)

    def _adam(self, gradients: list[tf.Tensor], averaging: tf.Tensor) -> None:
        steps = self.steps + 1
        tf.raw_ops.AssignVariableOp(resource=self.steps.handle, value=steps)
        powers = {"beta1_power": _BETA_1**steps, "beta2_power": _BETA_2**steps}
        rate = tf.maximum(averaging, 4 / (steps + 3))
        slots = zip(self.dense, self.momenta, self.velocities, self.averages, strict=True)
        for gradient, (weight, momentum, velocity, average) in zip(gradients, slots, strict=True):
            tf.raw_ops.ResourceApplyAdam(
                var=weight.handle,
                m=momentum.handle,
                v=velocity.handle,
                lr=self.settings.learning_rate,
                beta1=_BETA_1,
                beta2=_BETA_2,
                epsilon=_EPSILON,
                grad=gradient,
                **powers,
            )
            tf.raw_ops.ResourceApplyGradientDescent(
                var=average.handle, alpha=rate, delta=average - weight
            )

    @tf.function(autograph=False)
    def predict(self, examples: Iterator[Example]) -> tf.Tensor:
        """The next example's logits, from the averaged weights."""
        example = next(examples)
        prediction, _ = self.ranker.stateless_call(
            [average.value() for average in self.averages],
            self.ranker.non_trainable_variables,
            example.batch,
            self._vectors(example),
        )
        return prediction.logit

    def _dense_variables(self) -> dict[str, Any]:
        groups: dict[str, Any] = {
            "dense": enumerate(self.averages),
            "moving": enumerate(self.ranker.non_trainable_variables),
            "momentum": enumerate(self.momenta),
            "velocity": enumerate(self.velocities),
        }
        named = {f"{group}/{name}": v for group, members in groups.items() for name, v in members}
        return named | {"steps": self.steps}

    def state(self) -> State:
        """A copy of all that is needed to export the model or to go on training it."""
        variables = self._dense_variables()
        for name, table in self.tables.items():
            variables |= {f"table/{name}": table.vectors, f"accumulator/{name}": table.accumulator}
        return {name: variable.numpy() for name, variable in variables.items()}

    def fits(self, state: State) -> bool:
        """False for the state of a release whose layers had other weights."""
        return [w.shape for w in dense_weights(state)[0]] == [tuple(w.shape) for w in self.dense]

    def restore(self, state: State) -> None:
        for name, table in self.tables.items():
            table.start_from(state[f"table/{name}"], state[f"accumulator/{name}"])
        for name, variable in self._dense_variables().items():
            variable.assign(state[name])
        for weight, average in zip(self.dense, self.averages, strict=True):
            weight.assign(average)


def dense_weights(state: State) -> tuple[list[np.ndarray], ...]:
    """A ranker's trainable and other weights, in the order that `stateless_call` takes them."""
    return tuple(
        [value for name, value in state.items() if name.startswith(prefix)]
        for prefix in ("dense/", "moving/")
    )
