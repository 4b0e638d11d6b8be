"""The raw records, as TensorFlow parses them."""

import tensorflow as tf

from pipeline.records import ValueType

_DTYPES = {"bytes": tf.string, "int": tf.int64, "float": tf.float32}


def feature_spec(fields: dict[str, ValueType]) -> dict[str, tf.io.RaggedFeature]:
    return {
        name: tf.io.RaggedFeature(_DTYPES[kind], value_key=name, row_splits_dtype=tf.int64)
        for name, kind in fields.items()
    }
