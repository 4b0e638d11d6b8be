"""Which impressions go into each training batch, and the embedding rows that it needs."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from pipeline.config import Config
from pipeline.trainer.encoded_log import Fields, draw_batch
from pipeline.trainer.models.batch import Batch, DistinctPairs, Pairs
from pipeline.trainer.training_data import Split
from pipeline.transform.values import PADDING, UNKNOWN

# At most this many impressions travel with one history, so that a batch mixes many users.
GROUP_SIZE = 16
_SIZES_PER_OCTAVE = 8
FIELD_GROUPS = ("item_fields", "user_fields", "event_fields", "impression_fields")


class Example(NamedTuple):
    """A batch whose fields index into `rows`, the distinct embedding rows that it uses."""

    batch: Batch
    rows: dict[str, tf.Tensor]
    label: tf.Tensor


def shuffled_by_history(
    impressions: np.ndarray,
    history_key: np.ndarray,
    random: np.random.Generator,
    time: np.ndarray | None = None,
) -> np.ndarray:
    """Shuffles small groups of the `impressions` (ascending) that share a history.

    Given their `time`, older groups tend to come first, so that an epoch ends near the present.
    """
    key, position = history_key[impressions], np.arange(len(impressions))
    starts_history = np.r_[True, key[1:] != key[:-1]]
    place = position - np.maximum.accumulate(position * starts_history)
    first = np.flatnonzero(place % GROUP_SIZE == 0)
    turn = random.random(len(first))
    if time is not None:
        turn[np.argsort(time[impressions[first]], kind="stable")] += np.linspace(0, 1, len(first))
    order = np.argsort(turn)
    sizes = np.diff(first, append=len(impressions))[order]
    return impressions[np.repeat(first[order] - (np.cumsum(sizes) - sizes), sizes) + position]


def examples(
    config: Config,
    split: Split,
    batches: Callable[[], Iterable[np.ndarray]],
    dropout: Mapping[str, float] | None = None,
    few_shapes: bool = False,
) -> tf.data.Dataset:
    """One `Example` for each array of impression indices, prepared ahead on the CPU.

    `dropout` is how often each field's value is replaced by unknown.
    """
    with tf.device("CPU"):
        labels = tf.constant(split.label)

    def prepare(step: tf.Tensor, chosen: tf.Tensor) -> Example:
        batch, _ = draw_batch(config, split.log, chosen)
        if few_shapes and isinstance(batch.layout, Pairs):
            batch = batch._replace(layout=_rounded_up(batch.layout))
        rows: dict[str, tf.Tensor] = {}
        groups: dict[str, Any] = {group: dict(getattr(batch, group)) for group in FIELD_GROUPS}
        for number, (fields, name) in enumerate(_categorical(groups.values())):
            ids = fields[name]
            if dropout:
                ids = _forget(ids, dropout[name], tf.stack([step, config.seed * 1000 + number]))
            # Padding stays row 0.
            rows[name], local = tf.unique(tf.pad(tf.reshape(ids, [-1]), [[1, 0]]))
            fields[name] = tf.reshape(local[1:], tf.shape(ids))
        return Example(
            batch._replace(**groups), rows, tf.cast(tf.gather(labels, chosen), "float32")
        )

    indices = tf.data.Dataset.from_generator(
        batches, output_signature=tf.TensorSpec([None], "int32")
    )
    return indices.enumerate().map(tf.autograph.experimental.do_not_convert(prepare)).prefetch(2)


def _rounded_up(pairs: Pairs) -> Pairs:
    """Pads the distinct pairs to one of a few sizes, since XLA compiles anew for each."""
    count = tf.size(pairs.distinct.copies)
    octave = tf.floor(tf.math.log(tf.cast(count + 1, tf.float32)) / np.log(2))
    step = tf.maximum(tf.cast(2**octave, tf.int32) // _SIZES_PER_OCTAVE, 1024)
    padded = (tf.pad(values, [[0, -count % step]]) for values in pairs.distinct)
    return pairs._replace(distinct=DistinctPairs(*padded))


def _categorical(groups: Iterable[Fields]) -> Iterator[tuple[Fields, str]]:
    for fields in groups:
        yield from ((fields, name) for name in sorted(fields) if fields[name].dtype.is_integer)


def _forget(ids: tf.Tensor, rate: float, seed: tf.Tensor) -> tf.Tensor:
    dropped = tf.random.stateless_uniform(tf.shape(ids), seed) < rate
    return tf.where(dropped & tf.not_equal(ids, PADDING), UNKNOWN, ids)


def in_order(count: int, size: int) -> Iterator[np.ndarray]:
    for start in range(0, count, size):
        yield np.arange(start, min(start + size, count), dtype=np.int32)
