"""How raw feature values become tokens and scaled numbers, in training and serving alike."""

from typing import NamedTuple

import tensorflow as tf

from pipeline.records import MAX_LIST_LENGTH

PADDING, UNKNOWN = 0, 1  # the first two rows of every embedding table
FIRST_KNOWN = 2


class Tokens(NamedTuple):
    """The values of multi-valued fields, laid end to end."""

    text: tf.Tensor
    field: tf.Tensor  # which field each came from
    place: tf.Tensor  # where it stood in that field


def split_values(joined: tf.Tensor, separator: str) -> Tokens:
    """Keeps the values that are not empty, without surrounding spaces."""
    split = tf.raw_ops.StringSplitV2(input=joined, sep=separator)
    text = tf.strings.strip(split.values)
    kept = tf.where(tf.not_equal(text, "") & (split.indices[:, 1] < MAX_LIST_LENGTH))[:, 0]
    return Tokens(tf.gather(text, kept), *tf.unstack(tf.gather(split.indices, kept), 2, axis=1))


def padded(rows: tf.Tensor, field: tf.Tensor, place: tf.Tensor, fields: tf.Tensor) -> tf.Tensor:
    """Tokens' embedding rows as [fields, longest], with PADDING where there is none."""
    shape = [tf.cast(fields, tf.int64), tf.maximum(tf.reduce_max(place), 0) + 1]
    return tf.raw_ops.SparseToDense(
        sparse_indices=tf.stack([field, place], axis=1),
        output_shape=shape,
        sparse_values=rows,
        default_value=PADDING,
    )


def squash(number: tf.Tensor) -> tf.Tensor:
    """A signed logarithm, which tames long tails. What is not finite becomes NaN: missing."""
    squashed = tf.sign(number) * tf.math.log1p(tf.abs(number))
    return tf.where(tf.math.is_finite(number), squashed, float("nan"))


def scale(number: tf.Tensor, scaler: tf.Tensor) -> tf.Tensor:
    """Standardises by `scaler`, the mean and deviation of the squashed training values."""
    return (squash(number) - scaler[0]) / scaler[1]
