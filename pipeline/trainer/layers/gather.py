"""Rows by index."""

import importlib
from functools import partial

import keras

# Under TensorFlow, `ops.take` spends five more ops on negative indices, which never occur here.
gather = (
    importlib.import_module("tensorflow").gather
    if keras.backend.backend() == "tensorflow"
    else partial(keras.ops.take, axis=0)
)
