"""Mini-batch-aware regularisation (DIN, eq. 4 to 7)."""

import numpy as np
import tensorflow as tf

from pipeline.config import Config
from pipeline.trainer.batches import FIELD_GROUPS, in_order
from pipeline.trainer.encoded_log import draw_batch, pair_up
from pipeline.trainer.training_data import Split

_COUNTING_BATCH = 8192


def penalty(vectors: tf.Tensor, counts: tf.Tensor, strength: float) -> tf.Tensor:
    """`(lambda / 2) sum_j |w_j|^2 / n_j` over a batch's distinct rows. The first is padding."""
    return strength / 2 * tf.reduce_sum(tf.reduce_sum(tf.square(vectors[1:]), 1) / counts[1:])


def example_counts(config: Config, split: Split, rows: dict[str, int]) -> dict[str, np.ndarray]:
    """`n_j` for each table: the examples that hold a row, as candidate or event, and at least 1."""

    @tf.function(input_signature=[tf.TensorSpec([None], tf.int32)], autograph=False)
    def held_rows(chosen: tf.Tensor) -> dict[str, tuple[tf.Tensor, tf.Tensor]]:
        batch, _ = draw_batch(config, split.log, chosen)
        each = tf.range(tf.size(chosen))
        impression, event = pair_up(batch.history_length, batch.history)
        item = tf.concat([batch.candidate, tf.gather(batch.event_item, event)], 0)
        reached = {
            "item_fields": (tf.concat([each, impression], 0), item),
            "user_fields": (each, batch.history),
            "event_fields": (impression, event),
            "impression_fields": (each, each),
        }
        return {
            name: _count_holders(reached[group][0], tf.gather(ids, reached[group][1]))
            for group in FIELD_GROUPS
            for name, ids in getattr(batch, group).items()
            if name in rows
        }

    counts = {name: np.zeros(size, np.float32) for name, size in rows.items()}
    for chosen in in_order(len(split.label), _COUNTING_BATCH):
        with tf.device("CPU"):
            for name, (held, holders) in held_rows(chosen).items():
                counts[name][held.numpy()] += holders.numpy()
    return {name: np.maximum(count, 1) for name, count in counts.items()}


def _count_holders(example: tf.Tensor, ids: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The distinct ids, and how many distinct examples hold each."""
    ids = tf.cast(ids if ids.shape.rank == 2 else ids[:, None], tf.int64)
    held = tf.unique(tf.reshape(ids * _COUNTING_BATCH + tf.cast(example, tf.int64)[:, None], [-1]))
    distinct = tf.unique_with_counts(held.y // _COUNTING_BATCH)
    return distinct.y, distinct.count
