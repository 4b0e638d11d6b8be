"""How raw feature values become tokens and numbers of a modest size."""

import tensorflow as tf

from pipeline.records import MAX_LIST_LENGTH
from pipeline.transform.history import lower_bound
from pipeline.transform.schema import ragged

PADDING, UNKNOWN = 0, 1  # the first two rows of every embedding table
FIRST_KNOWN = 2
NO_ITEM = 0  # the catalogue's row for an item that it lacks


def split_lists(joined: tf.Tensor, separator: str) -> tf.RaggedTensor:
    """[lists, tokens]: the values that are not empty, without surrounding spaces."""
    split = tf.raw_ops.StringSplitV2(input=joined, sep=separator)
    owner, place = tf.unstack(split.indices, axis=1)
    tokens = tf.strings.strip(split.values)
    kept = tf.where(tf.not_equal(tokens, "") & (place < MAX_LIST_LENGTH))[:, 0]
    starts = lower_bound(tf.gather(owner, kept), tf.range(tf.size(joined, tf.int64) + 1))
    return ragged(tf.gather(tokens, kept), tf.cast(starts, tf.int64))


def unpack(vectors: tf.Tensor, size: int) -> tf.Tensor:
    """[vectors] as records hold them -> [vectors, size], with zeros for a missing one."""
    return tf.io.decode_raw(tf.io.decode_base64(vectors), tf.float32, fixed_length=4 * size)


def squash(number: tf.Tensor) -> tf.Tensor:
    """A signed logarithm, which tames long tails. What is not finite becomes NaN: missing."""
    squashed = tf.sign(number) * tf.math.log1p(tf.abs(number))
    return tf.where(tf.math.is_finite(number), squashed, float("nan"))
