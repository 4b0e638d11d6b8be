"""A ranker with its embedding tables and optimisers: training steps, and its saved state."""

from collections.abc import Iterator
from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf

from pipeline.config import Config
from pipeline.config.labels import MASKED
from pipeline.config.objectives import MAIN_LABEL
from pipeline.trainer.calibration import Calibration, Calibrations, final_logits
from pipeline.trainer.dense_weights import DenseWeights, State
from pipeline.trainer.devices import Pace
from pipeline.trainer.embeddings import Table
from pipeline.trainer.layers.backend import Tricks, using
from pipeline.trainer.loops import loop_on_the_cpu
from pipeline.trainer.models.batch import Prediction
from pipeline.trainer.models.ranker import Ranker, embedding_sizes
from pipeline.trainer.regularizer import example_counts, penalty
from pipeline.trainer.stream.examples import Example
from pipeline.trainer.stream.training_data import TrainingData
from pipeline.transform.encoder import Columns, take_rows


class _Lesson(NamedTuple):
    """What one device has found from one example."""

    loss: tf.Tensor  # of the main objective
    dense_gradient: tf.Tensor
    row_gradients: Columns
    moving: list[tf.Tensor]  # the new values of the weights that no gradient trains


class Manner(NamedTuple):
    """What differs between passes. As tensors, they need no new trace."""

    averaging: tf.Tensor  # the weight of each step in the moving average
    calibrations: dict[str, Calibration]  # of the logits, before the loss

    @classmethod
    def of(cls, averaging: float, calibrations: Calibrations | None = None) -> "Manner":
        manner = cls(averaging, dict(calibrations or {}))
        return tf.nest.map_structure(lambda each: tf.constant(each, tf.float32), manner)


class Learner:
    """Adam trains the dense weights, and each `Table` its own rows.

    On several devices each holds a copy of everything and applies the same summed gradients.
    """

    def __init__(
        self, config: Config, data: TrainingData, strategy: tf.distribute.Strategy
    ) -> None:
        self.settings, self.strategy, self._labels = config.training, strategy, config.labels
        keras.utils.set_random_seed(config.seed)
        random, rows = np.random.default_rng(config.seed), data.encoder.table_rows
        with strategy.scope():
            self.ranker = Ranker(config, data.encoder.scalers, data.encoder.vector_sizes)
            self.dense = DenseWeights(self.ranker, self.settings.learning_rate)
            self.tables = {
                name: Table(name, (rows[name], width), random)
                for name, width in embedding_sizes(config).items()
            }
        self._example_counts = {}
        if self.settings.regularization:
            self._example_counts = example_counts(config, self.ranker.reach, data)

    @tf.function(autograph=False)
    def train(
        self, examples: Iterator[Example], steps: tf.Tensor, pace: Pace, manner: Manner
    ) -> tf.Tensor:
        """Each step learns from one example on each device. Returns the sum of their losses."""
        if pace.steps_per_call == 1:
            return self._step(examples, pace, manner)
        loop = tf.while_loop if pace.tricks.fixed_shapes else loop_on_the_cpu
        return loop(
            lambda done, _: done < steps,
            lambda done, loss: (done + 1, loss + self._step(examples, pace, manner)),
            (0, 0.0),
        )[1]

    def _step(self, examples: Iterator[Example], pace: Pace, manner: Manner) -> tf.Tensor:
        strategy, devices = self.strategy, self.strategy.num_replicas_in_sync
        shares = [next(examples) for _ in range(devices)]
        own = strategy.experimental_distribute_values_from_function(
            lambda context: shares[context.replica_id_in_sync_group]
        )

        def find(example: Example) -> _Lesson:
            return self._lesson(example, pace.tricks, manner)

        def learn(example: Example) -> tf.Tensor:
            return self._apply(find(example), example, manner.averaging)

        if pace.tricks.fixed_shapes and devices == 1:
            learn = tf.function(learn, jit_compile=True, autograph=False)
        elif pace.tricks.fixed_shapes:  # XLA cannot hold the exchange between devices
            find = tf.function(find, jit_compile=True, autograph=False)
        return strategy.reduce("MEAN", strategy.run(learn, args=(own,)), axis=None)

    def _lesson(self, example: Example, tricks: Tricks, manner: Manner) -> _Lesson:
        vector, rows = tf.convert_to_tensor(self.dense.vector), self._rows(example)
        with tf.GradientTape() as tape, using(tricks):
            tape.watch([vector, rows])
            prediction, moving, layers_losses = self.ranker.stateless_call(
                self.dense.split(vector),
                self.dense.moving,
                example.batch,
                rows,
                training=True,
                return_losses=True,
            )
            losses, counted = self._losses(example, prediction, manner)
            total = tf.add_n([*losses.values(), *layers_losses])
            objective = total / self.strategy.num_replicas_in_sync
        dense, sparse = tape.gradient(
            objective, (vector, rows), unconnected_gradients=tf.UnconnectedGradients.ZERO
        )
        sparse = {name: tf.convert_to_tensor(gradient) for name, gradient in sparse.items()}
        loss = tf.math.divide_no_nan(losses[MAIN_LABEL], counted[MAIN_LABEL])
        return _Lesson(loss, dense, sparse, moving)

    def _losses(
        self, example: Example, prediction: Prediction, manner: Manner
    ) -> tuple[Columns, Columns]:
        """For each label, the means over the batch of its loss and of its weight."""
        seen = take_rows(prediction.seen, example.slots)
        logits = final_logits(
            self._labels, prediction.logits, seen, manner.calibrations, tf.nn.softplus
        )
        losses, counted = {}, {}
        for key, logit in logits.items():
            label = example.labels[key]
            weights = tf.where(label == MASKED, 0.0, example.weights)
            entropy = tf.nn.sigmoid_cross_entropy_with_logits(label, logit)
            losses[key], counted[key] = tf.reduce_mean(entropy * weights), tf.reduce_mean(weights)
        return losses, counted

    def _apply(self, lesson: _Lesson, example: Example, averaging: tf.Tensor) -> tf.Tensor:
        self.dense.learn(lesson.dense_gradient, lesson.moving, averaging)
        replica = tf.distribute.get_replica_context()
        impressions = tf.cast(tf.size(example.weights) * replica.num_replicas_in_sync, tf.float32)
        for name, gradient in lesson.row_gradients.items():
            rows = example.rows[name]
            if replica.num_replicas_in_sync > 1:
                rows, place = tf.unique(replica.all_gather(rows, axis=0))
                gathered = replica.all_gather(gradient, axis=0)
                gradient = tf.math.unsorted_segment_sum(gathered, place, tf.size(rows))
            # The gradient of the summed loss, so that Adagrad's start suits any batch size.
            gradient = (gradient + self._penalty_gradient(name, rows)) * impressions
            self.tables[name].learn(rows, gradient, self.settings.embedding_learning_rate)
        return lesson.loss

    def _rows(self, example: Example) -> Columns:
        return {name: tf.gather(t.vectors, example.rows[name]) for name, t in self.tables.items()}

    def _penalty_gradient(self, name: str, rows: tf.Tensor) -> tf.Tensor | float:
        if not self._example_counts:
            return 0.0
        vectors, counts = tf.gather(self.tables[name].vectors, rows), self._example_counts[name]
        with tf.GradientTape() as tape:
            tape.watch(vectors)
            cost = penalty(vectors, tf.gather(counts, rows), self.settings.regularization)
        return tape.gradient(cost, vectors)

    def predict(self, example: Example) -> Prediction:
        """From the averaged weights, as they will be served."""
        weights = self.dense.split(self.dense.average)
        prediction, _ = self.ranker.stateless_call(
            weights, self.dense.moving, example.batch, self._rows(example)
        )
        return prediction._replace(attention={})

    def state(self) -> State:
        """A copy of all that is needed to export the model or to go on training it."""
        state = self.dense.state()
        for name, table in self.tables.items():
            state[f"table/{name}"] = table.vectors.numpy()
            state[f"accumulator/{name}"] = table.accumulator.numpy()
        return state

    def fits(self, state: State) -> bool:
        """False for the state of layers that had other weights."""
        own = self.dense.state()
        return all(name in state and state[name].shape == own[name].shape for name in own)

    def restore(self, state: State) -> None:
        self.dense.restore(state)
        for name, table in self.tables.items():
            table.start_from(state[f"table/{name}"], state[f"accumulator/{name}"])
