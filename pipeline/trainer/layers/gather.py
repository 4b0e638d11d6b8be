"""Rows by index. Under TensorFlow, `ops.take` spends five more ops on negative indices."""

from functools import partial

import keras

if keras.backend.backend() == "tensorflow":
    from tensorflow import gather
else:
    gather = partial(keras.ops.take, axis=0)
