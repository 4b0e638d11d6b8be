"""An option that every tf.data pipeline here needs."""

import tensorflow as tf


def untuned(dataset: tf.data.Dataset) -> tf.data.Dataset:
    """tf.data's tuner can miss the end of its iterator, which then waits for up to a minute."""
    options = tf.data.Options()
    options.autotune.enabled = False
    return dataset.with_options(options)
