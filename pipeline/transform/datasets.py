"""The options that every tf.data pipeline here needs."""

import tensorflow as tf


def untuned(dataset: tf.data.Dataset) -> tf.data.Dataset:
    options = tf.data.Options()
    # The tuner can miss the end of its iterator, which then waits for up to a minute.
    options.autotune.enabled = False
    # Rewriting has nothing to fuse here, and slows the start of every iterator.
    options.experimental_optimization.apply_default_optimizations = False
    return dataset.with_options(options)
