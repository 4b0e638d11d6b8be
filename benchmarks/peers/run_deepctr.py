"""DeepCTR, in the peers' environment: `speed ARRAYS` or `quality TRAIN VALIDATION TEST LOGITS`."""

import json
import os
import sys
import time
from unittest import mock

import numpy as np

from benchmarks.peers.timing import (
    ATTENTION,
    BATCH,
    CANDIDATES,
    READY_BATCHES,
    median_milliseconds,
    rows_per_second,
    the_faster,
)

os.environ["TF_USE_LEGACY_KERAS"] = "1"
mock.patch("requests.get").start()  # on import it asks the package index for its latest version

import tensorflow as tf
from deepctr.feature_column import DenseFeat, SparseFeat, VarLenSparseFeat
from deepctr.models import BST, DIEN, DIN, DSIN
from tensorflow.python.ops import array_ops, control_flow_ops

# Its DIEN looks for these where TensorFlow once had them.
array_ops.stack, array_ops.unstack = tf.stack, tf.unstack
control_flow_ops.Assert, control_flow_ops.cond = tf.debugging.Assert, tf.compat.v1.cond
control_flow_ops.while_loop = tf.compat.v1.while_loop
mock.patch.object(tf.compat.v1.VariableScope, "set_caching_device").start()  # for graph mode
mock.patch.object(tf.compat.v1.keras.backend, "get_session").start()

EMBEDDING, HEADS, EPOCHS = 16, 8, 6
Arrays = dict[str, np.ndarray]


def group(arrays: Arrays, prefix: str) -> Arrays:
    return {k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)}


def build(arrays: Arrays) -> tf.keras.Model:
    """With whole-table L2 off, which is their fast setting."""
    rows, histories = group(arrays, "rows/"), group(arrays, "history/")
    columns = [SparseFeat(name, int(rows[name]), EMBEDDING) for name in group(arrays, "field/")]
    columns += [DenseFeat(name) for name in group(arrays, "number/")]
    shared = {"dnn_hidden_units": (200, 80), "l2_reg_embedding": 0}

    def listed(prefix: str, **options: str) -> list[VarLenSparseFeat]:
        return [
            VarLenSparseFeat(
                SparseFeat(prefix + name, int(rows[name]), EMBEDDING, embedding_name=name),
                values.shape[-1],
                **options,
            )
            for name, values in histories.items()
        ]

    kind, shape = str(arrays["kind"]), histories["item"].shape
    if kind != "dsin":
        columns += listed("hist_", length_name="seq_length")
        shared |= {"att_hidden_size": ATTENTION} if kind == "din" else {}
        # DIEN keeps its default GRU, with no auxiliary loss: Keras cannot train its AUGRU.
        return {"din": DIN, "dien": DIEN, "bst": BST}[kind](columns, list(histories), **shared)
    columns += [column for k in range(shape[1]) for column in listed(f"sess_{k}_")]
    depth = EMBEDDING * len(histories) // HEADS
    return DSIN(columns, list(histories), shape[1], True, depth, HEADS, **shared)


def inputs(arrays: Arrays) -> Arrays:
    given = group(arrays, "field/") | group(arrays, "number/")
    for name, values in group(arrays, "history/").items():
        if values.ndim == 2:
            given |= {f"hist_{name}": values, "seq_length": arrays["length"]}
            if arrays["kind"] == "dien":
                given[f"hist_{name}"] = _oldest_first(values, arrays["length"])
        else:
            given |= {f"sess_{k}_{name}": values[:, k] for k in range(values.shape[1])}
            given["sess_length"] = arrays["length"]
    return {name: values.reshape(len(values), -1) for name, values in given.items()}


def _oldest_first(histories: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    places = (lengths[:, None] - 1 - np.arange(histories.shape[1])) % histories.shape[1]
    return np.take_along_axis(histories, places, axis=1)


def speed(arrays: Arrays) -> dict[str, float]:
    return the_faster(lambda compiled: _speed(arrays, compiled))


def _speed(arrays: Arrays, compiled: bool) -> dict[str, float]:
    model, given = build(arrays), inputs(arrays)
    # The legacy optimiser is the one with fused sparse updates.
    model.compile(
        tf.keras.optimizers.legacy.Adagrad(0.05), "binary_crossentropy", jit_compile=compiled
    )
    order = np.random.default_rng(0).permutation(len(arrays["label"]))
    shuffled = tf.nest.map_structure(lambda values: values[order], (given, arrays["label"]))
    dataset = tf.data.Dataset.from_tensor_slices(shuffled).batch(BATCH, drop_remainder=True)
    ready = dataset.take(READY_BATCHES).cache()
    list(ready)
    batches, step = iter(ready.repeat()), model.make_train_function()
    request = {name: tf.constant(values[:CANDIDATES]) for name, values in given.items()}
    rank = tf.function(lambda x: model(x, training=False), jit_compile=compiled)
    rank = rank.get_concrete_function(request)
    return {
        "rows_per_second": rows_per_second(lambda: step(batches)["loss"].numpy()),
        "ranking_ms": median_milliseconds(lambda: rank(request).numpy(), 100),
    }


def logits(model: tf.keras.Model, arrays: Arrays) -> np.ndarray:
    chance = model.predict(inputs(arrays), 4096, verbose=0)[:, 0].astype(float).clip(1e-7, 1 - 1e-7)
    return np.log(chance / (1 - chance))


def quality(train: Arrays, validation: Arrays, test: Arrays, logits_file: str) -> dict[str, float]:
    """Adam, batches of 1,024, and the best epoch by validation log loss. Stops once that rises.

    As in dinflow, a pass over validation follows. It has logits from before and after that.
    """
    tf.keras.utils.set_random_seed(1)
    started, best = time.perf_counter(), np.inf
    model, given = build(train), inputs(train)
    model.compile(tf.keras.optimizers.legacy.Adam(), "binary_crossentropy")
    for _ in range(EPOCHS):
        model.fit(given, train["label"], batch_size=1024, verbose=0)
        logit = logits(model, validation)
        loss = np.mean(np.logaddexp(0, logit) - validation["label"] * logit)
        if loss >= best:
            break
        best, weights = loss, model.get_weights()
    model.set_weights(weights)
    unlearned = logits(model, validation)
    model.fit(inputs(validation), validation["label"], batch_size=1024, verbose=0)
    seconds = time.perf_counter() - started
    np.savez(
        logits_file,
        validation=unlearned,
        learned=logits(model, validation),
        test=logits(model, test),
    )
    return {"seconds": seconds} | speed(train)


if __name__ == "__main__":
    command, *files = sys.argv[1:]
    loaded = [dict(np.load(file)) for file in files[:3]]
    print(json.dumps(speed(*loaded) if command == "speed" else quality(*loaded, files[3])))
