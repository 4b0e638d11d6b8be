"""The tf.data pipeline from a window to batches, each with the embedding rows that it needs."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import tensorflow as tf

from pipeline.config import Config
from pipeline.evaluation.metrics import weights_of
from pipeline.interest import Reach
from pipeline.trainer.models.batch import FIELD_GROUPS, Batch
from pipeline.trainer.stream.drawing import Drawer
from pipeline.trainer.stream.encoded_log import EncodedLog
from pipeline.trainer.stream.schedule import Batches
from pipeline.transform.datasets import untuned
from pipeline.transform.encoder import Columns, take_rows
from pipeline.transform.values import PADDING, UNKNOWN
from serving.threads import cores

_MOST_FIELDS = 1000
_DRAWN_AT_ONCE = min(cores(), 16)  # batches


class Example(NamedTuple):
    """A batch whose fields index into `rows`, the distinct embedding rows that it uses."""

    batch: Batch
    rows: Columns
    labels: Columns  # by label: [impressions]
    slots: tf.Tensor  # [impressions]
    weights: tf.Tensor  # [impressions]: about 1, and 0 for one that only fills the batch


class Examples:
    """Traced once, for all windows. `dropout` is how often each field's value becomes unknown."""

    def __init__(
        self,
        config: Config,
        reach: Reach,
        dropout: Mapping[str, float] | None = None,
        finish: Callable[[Example], Example] | None = None,
    ) -> None:
        self._config, self._reach, self._dropout, self._finish = config, reach, dropout, finish
        self._traced: Callable[..., tf.data.Dataset] | None = None
        self._drawn = 0

    def of(self, batches: Batches) -> tf.data.Dataset:
        window = batches.window
        with tf.device("CPU"):
            rows, keys = window.impressions, [label.key for label in self._config.labels]
            labels = {key: tf.constant(rows[key], tf.float32) for key in keys}
            steps = self._drawn + tf.range(len(batches.counts), dtype=tf.int64)
            plan = (steps, tf.constant(batches.chosen), tf.constant(batches.counts))
            self._drawn += len(batches.counts)
            weights = tf.constant(weights_of(rows), tf.float32)
            arguments = (window.log, labels, tf.constant(rows["slot"].to_numpy()), weights, plan)
            if not self._traced:
                signature = tf.nest.map_structure(_of_any_size, arguments)
                self._traced = tf.function(self._dataset, signature, autograph=False)
            return untuned(self._traced(*arguments))

    def _dataset(
        self, log: EncodedLog, labels: Columns, slots: tf.Tensor, weights: tf.Tensor, plan: tuple
    ) -> tf.data.Dataset:
        drawer = Drawer(self._config, self._reach, log)

        @tf.autograph.experimental.do_not_convert
        def prepare(step: tf.Tensor, chosen: tf.Tensor, count: tf.Tensor) -> Example:
            batch, rows = self._with_own_rows(drawer.draw(chosen)[0], step)
            counted = tf.where(tf.range(tf.size(chosen)) < count, tf.gather(weights, chosen), 0.0)
            example = Example(
                batch, rows, take_rows(labels, chosen), tf.gather(slots, chosen), counted
            )
            return self._finish(example) if self._finish else example

        planned = tf.data.Dataset.from_tensor_slices(plan)
        return planned.map(prepare, _DRAWN_AT_ONCE).prefetch(_DRAWN_AT_ONCE)

    def _with_own_rows(self, batch: Batch, step: tf.Tensor) -> tuple[Batch, Columns]:
        rows = {}
        groups: dict[str, Any] = {group: dict(getattr(batch, group)) for group in FIELD_GROUPS}
        for number, (fields, name) in enumerate(_embedded(groups)):
            ids = fields[name]
            if self._dropout:
                seed = tf.stack([step, self._config.seed * _MOST_FIELDS + number])
                dropped = tf.random.stateless_uniform(tf.shape(ids), seed) < self._dropout[name]
                ids = tf.where(dropped & (ids != PADDING), tf.constant(UNKNOWN, ids.dtype), ids)
            rows[name], local = tf.unique(tf.pad(tf.reshape(ids, [-1]), [[1, 0]]))  # PADDING first
            fields[name] = tf.reshape(local[1:], tf.shape(ids))
        return batch._replace(**groups), rows


def _embedded(groups: dict[str, Columns]) -> Iterator[tuple[Columns, str]]:
    for fields in groups.values():
        yield from ((fields, name) for name in sorted(fields) if fields[name].dtype.is_integer)


def _of_any_size(tensor: tf.Tensor) -> tf.TensorSpec:
    return tf.TensorSpec([None] * tensor.shape.rank, tensor.dtype)
