"""Scores and trains the cases in a folder under JAX, beside FuxiCTR's DIN under PyTorch."""

import os
import pickle
import sys
from pathlib import Path
from typing import Any

os.environ |= {"KERAS_BACKEND": "jax", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}

import jax
import jax.numpy as jnp
import keras
import numpy as np

from benchmarks.peers import run_fuxictr
from benchmarks.peers.timing import rows_per_second
from pipeline.config import Config
from pipeline.fields import MAIN_LABEL
from pipeline.trainer.models.ranker import Ranker

_LARGEST_DIFFERENCE = 1e-5
Case = dict[str, Any]


def score_difference(ranker: Ranker, case: Case) -> float:
    prediction, _ = jax.jit(ranker.stateless_call)(*case["weights"], case["batch"], case["vectors"])
    return float(
        abs(jax.nn.sigmoid(prediction.logits[MAIN_LABEL]) - jax.nn.sigmoid(case["logit"])).max()
    )


def training_speed(ranker: Ranker, case: Case) -> float:
    """Adam and sparse Adagrad, as in the Trainer. One batch, since JAX compiles for each shape."""
    adam = keras.optimizers.Adam()
    adam.build(ranker.trainable_weights)

    def loss(dense: list, vectors: dict, moving: list, batch: Any, label: Any) -> tuple:
        prediction, moving = ranker.stateless_call(dense, moving, batch, vectors, training=True)
        logit = prediction.logits[MAIN_LABEL]
        return keras.losses.binary_crossentropy(label, logit, from_logits=True), moving

    def learn(state: tuple, batch: Any, rows: dict, label: Any) -> tuple:
        dense, moving, moments, tables, sums = state
        vectors = {name: tables[name][used] for name, used in rows.items()}
        gradients = jax.value_and_grad(loss, (0, 1), has_aux=True)
        (value, moving), (of_dense, of_rows) = gradients(dense, vectors, moving, batch, label)
        dense, moments = adam.stateless_apply(moments, of_dense, dense)
        for name, used in rows.items():
            gradient = of_rows[name] * len(label)
            sums[name] = sums[name].at[used].add(gradient**2)
            tables[name] = tables[name].at[used].add(-0.1 * gradient / sums[name][used] ** 0.5)
        return (dense, moving, moments, tables, sums), value

    shapes = {name: (n, case["vectors"][name].shape[1]) for name, n in case["table_rows"].items()}
    tables, sums = ({name: jnp.full(s, fill) for name, s in shapes.items()} for fill in (0.02, 0.5))
    state = jax.device_put((*case["weights"], [v.value for v in adam.variables], tables, sums))
    example = jax.device_put((case["batch"], case["rows"], case["label"]))
    compiled, losses = jax.jit(learn, donate_argnums=0), []

    def step() -> None:
        nonlocal state
        state, value = compiled(state, *example)
        losses.append(float(value))

    speed = rows_per_second(step)
    if not losses[-1] < losses[0]:
        sys.exit(f"The loss went from {losses[0]} to {losses[-1]}.")
    return speed


def main(folder: Path) -> None:
    jax.config.update("jax_default_matmul_precision", "highest")  # float32, as PyTorch has it
    print(f"{jax.devices('gpu')[0].device_kind}\n")
    print("| Model | Largest difference from the CPU's scores | Training, rows/s |\n|---|---|---|")
    for case in pickle.loads((folder / "cases.pickle").read_bytes()):
        config = Config.model_validate_json(case["config"])
        ranker = Ranker(config)
        difference, speed = score_difference(ranker, case), training_speed(ranker, case)
        print(f"| {config.model.kind} | {difference:.1e} | {speed:,.0f} |", flush=True)
        if not difference < _LARGEST_DIFFERENCE:
            sys.exit("The GPU's scores are not the CPU's.")
    peer = run_fuxictr.speed(dict(np.load(folder / "peer.npz")), "cuda")
    print(f"| FuxiCTR's DIN | | {peer['rows_per_second']:,.0f} |")


main(Path(sys.argv[1]))
