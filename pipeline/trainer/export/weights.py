"""The objectives' weights in `score`. They are a file of the export, so they can be set later."""

from pathlib import Path

import tensorflow as tf

from pipeline.config import Config

WEIGHTS_FILE = "weights.txt"


def weights_text(config: Config) -> str:
    return "".join(f"{objective.weight:.9g}\n" for objective in config.objectives.values())


def weights_table(config: Config, scratch: Path) -> tf.lookup.StaticHashTable:
    """From an objective's place to its weight. It is filled when the model is loaded."""
    file, index = scratch / WEIGHTS_FILE, tf.lookup.TextFileIndex
    file.write_text(weights_text(config))
    lines = tf.lookup.TextFileInitializer(str(file), tf.int64, index.LINE_NUMBER, tf.float32, 0)
    return tf.lookup.StaticHashTable(lines, 0.0)
