"""Mini-batch-aware regularisation (DIN, eq. 4 to 7)."""

import numpy as np
import polars as pl
import tensorflow as tf

from pipeline.config import Config
from pipeline.interest import Reach
from pipeline.trainer.models.batch import FIELD_GROUPS, Batch
from pipeline.trainer.stream.drawing import Drawer
from pipeline.trainer.stream.training_data import TrainingData
from pipeline.transform.encoder import Columns
from pipeline.transform.values import PADDING

_COUNTING_BATCH = 8192


def penalty(vectors: tf.Tensor, counts: tf.Tensor, strength: float) -> tf.Tensor:
    """`(lambda / 2) sum_j |w_j|^2 / n_j` over a batch's distinct rows."""
    return strength / 2 * tf.reduce_sum(tf.reduce_sum(tf.square(vectors), 1) / counts)


def example_counts(config: Config, reach: Reach, data: TrainingData) -> Columns:
    """`n_j` for each table: the examples that hold a row, as candidate or event, and at least 1."""
    counts = {name: np.zeros(size, np.float32) for name, size in data.encoder.table_rows.items()}
    for window in data.train.windows():
        with tf.device("CPU"):
            drawer, count = Drawer(config, reach, window.log), len(window.impressions)
            for start in range(0, count, _COUNTING_BATCH):
                batch, _ = drawer.draw(tf.range(start, min(start + _COUNTING_BATCH, count)))
                _add_holders(batch, counts)
    for count_of_row in counts.values():
        count_of_row[count_of_row == 0] = 1
        count_of_row[PADDING] = np.inf  # which is never penalised
    return {name: tf.constant(values) for name, values in counts.items()}


def _add_holders(batch: Batch, counts: dict[str, np.ndarray]) -> None:
    history, each = batch.history.numpy(), np.arange(len(batch.history))
    mask = batch.mask.numpy()[history]
    holder, event = np.nonzero(mask)[0], batch.event.numpy()[history][mask]
    event_item = batch.kinded_item.numpy()[event] if batch.event_fields else event
    item_holder, item = np.r_[each, holder], np.r_[batch.candidate, event_item]
    if "similar" in batch.signals:
        real = batch.signals["is_similar"].numpy()
        item_holder = np.r_[item_holder, np.nonzero(real)[0]]
        item = np.r_[item, batch.signals["similar"].numpy()[real]]
    reached = {
        "item_fields": (item_holder, item),
        "event_fields": (holder, event),
        "user_fields": (each, history),
        "impression_fields": (each, each),
    }
    for group in FIELD_GROUPS:
        holders, places = reached[group]
        for name in getattr(batch, group).keys() & counts.keys():
            rows = getattr(batch, group)[name].numpy()[places]
            held = pl.Series((rows.T * _COUNTING_BATCH + holders).ravel()).unique()
            np.add.at(counts[name], held.to_numpy() // _COUNTING_BATCH, 1)
