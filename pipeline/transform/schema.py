"""The raw records, as TensorFlow parses them."""

from collections.abc import Iterable

import tensorflow as tf

from pipeline.fields import Field

Records = dict[str, tf.RaggedTensor]  # by key: [records, values]


def dtype_of(field: Field) -> tf.DType:
    return {"integer": tf.int64, "number": tf.float32}.get(field.type, tf.string)


def feature_spec(fields: Iterable[Field]) -> dict[str, tf.io.RaggedFeature]:
    return {
        field.key: tf.io.RaggedFeature(dtype_of(field), field.key, row_splits_dtype=tf.int64)
        for field in fields
    }


def ragged(values: tf.Tensor, row_splits: tf.Tensor) -> tf.RaggedTensor:
    """Without the checking ops, which would outnumber the rest of the graph."""
    return tf.RaggedTensor.from_row_splits(values, row_splits, validate=False)
