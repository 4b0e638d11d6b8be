"""An embedding table, trained by Adagrad on just the rows that a batch uses."""

import numpy as np
import tensorflow as tf

from pipeline.transform.values import FIRST_KNOWN, UNKNOWN

INITIAL_ACCUMULATOR = 0.5
_MOST_CATEGORIES = 1000
# Ids start near zero, as most are rare and would keep their initial noise.
_ID_DEVIATION, _CATEGORY_DEVIATION = 0.02, 0.1
_EPSILON, _NO_GRADIENT = 1e-7, 2e-7


class Table:
    def __init__(self, name: str, shape: tuple[int, int], random: np.random.Generator) -> None:
        # Users, items, and features as varied as authors or brands: tables that can memorise.
        self.holds_ids = name in ("user", "item") or shape[0] > _MOST_CATEGORIES
        deviation = _ID_DEVIATION if self.holds_ids else _CATEGORY_DEVIATION
        self.vectors = tf.Variable(random.standard_normal(shape, np.float32) * deviation)
        self.accumulator = tf.Variable(tf.fill(shape, INITIAL_ACCUMULATOR))
        self._start: tuple[np.ndarray | float, ...] = (0.0, INITIAL_ACCUMULATOR)

    def learn(self, rows: tf.Tensor, gradient: tf.Tensor, rate: float) -> None:
        """Keras's optimisers would touch the whole table. Only the padding row may repeat."""
        # Raw ops, so that each of several devices updates its own copy.
        vectors, accumulator = self.vectors.handle, self.accumulator.handle
        tf.raw_ops.ResourceScatterAdd(
            resource=accumulator, indices=rows, updates=gradient * gradient
        )
        change = rate * gradient / (tf.sqrt(tf.gather(self.accumulator, rows)) + _EPSILON)
        tf.raw_ops.ResourceScatterSub(resource=vectors, indices=rows, updates=change)

    def start_from(self, vectors: np.ndarray, accumulator: np.ndarray) -> None:
        self.vectors.assign(vectors)
        self.accumulator.assign(accumulator)
        self._start = (vectors[FIRST_KNOWN:], accumulator[FIRST_KNOWN:])

    def stand_in_for_untrained(self) -> None:
        """Rows that no step has reached take the unknown row's values, as a new id would."""
        vectors = self.vectors.numpy()
        untrained = self.accumulator.numpy().max(axis=1) < INITIAL_ACCUMULATOR + _NO_GRADIENT
        vectors[FIRST_KNOWN:][untrained[FIRST_KNOWN:]] = vectors[UNKNOWN]
        self.vectors.assign(vectors)

    def fade(self, kept: float) -> None:
        """Takes known ids back towards where this training began.

        In a second epoch an id's row already holds the labels that it is asked to predict, and
        the dense weights would learn to trust it too much.
        """
        if self.holds_ids and kept < 1:
            for variable, start in zip((self.vectors, self.accumulator), self._start, strict=True):
                values = variable.numpy()
                values[FIRST_KNOWN:] *= kept
                values[FIRST_KNOWN:] += (1 - kept) * start
                variable.assign(values)
