"""Trains on recorded streams under JAX, beside FuxiCTR's DIN under PyTorch."""

import gzip
import os
import pickle
import sys
from itertools import cycle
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
from pipeline.config.objectives import MAIN_LABEL
from pipeline.trainer.models.ranker import Ranker

_LARGEST_DIFFERENCE = 1e-3


class JaxLearner:
    """Stands in for the Trainer's `Learner`: Adam, and Adagrad on a batch's rows."""

    def __init__(self, case: dict[str, Any]) -> None:
        config = Config.model_validate_json(case["config"])
        self._ranker, self._rate = Ranker(config), config.training.embedding_learning_rate
        self._adam = keras.optimizers.Adam(config.training.learning_rate)
        self._adam.build(self._ranker.trainable_weights)
        moments = [variable.value for variable in self._adam.variables]
        self._state = jax.device_put(
            (*case["weights"], moments, case["tables"], case["accumulators"])
        )
        self._compiled = jax.jit(self._learn, donate_argnums=0)

    def step(self, example: tuple) -> float:
        """Takes it from the host's memory, and waits for the loss."""
        self._state, loss = self._compiled(self._state, *example)
        return float(loss)

    def _loss(
        self, dense: list, vectors: dict, moving: list, batch: Any, label: Any, weights: Any
    ) -> tuple:
        prediction, moving = self._ranker.stateless_call(
            dense, moving, batch, vectors, training=True
        )
        logit = prediction.logits[MAIN_LABEL]
        return jnp.mean(weights * (jnp.logaddexp(0, logit) - label * logit)), moving

    def _learn(self, state: tuple, batch: Any, rows: dict, label: Any, weights: Any) -> tuple:
        dense, moving, moments, tables, sums = state
        vectors = {name: tables[name][used] for name, used in rows.items()}
        gradients = jax.value_and_grad(self._loss, (0, 1), has_aux=True)
        (loss, moving), (of_dense, of_rows) = gradients(
            dense, vectors, moving, batch, label, weights
        )
        dense, moments = self._adam.stateless_apply(moments, of_dense, dense)
        for name, used in rows.items():
            gradient = of_rows[name] * len(label)
            sums[name] = sums[name].at[used].add(gradient**2)
            change = self._rate * gradient / sums[name][used] ** 0.5
            tables[name] = tables[name].at[used].add(-change)
        return (dense, moving, moments, tables, sums), loss / jnp.mean(weights)


def replayed(file: Path) -> tuple[float, float]:
    """The largest difference from TensorFlow's losses, and then the rows a second."""
    case = pickle.loads(gzip.decompress(file.read_bytes()))
    learner, stream = JaxLearner(case), cycle(case["steps"])
    difference = max(abs(learner.step(next(stream)) - loss) for loss in case["losses"])
    return difference, rows_per_second(lambda: learner.step(next(stream)))


def main(folder: Path) -> None:
    jax.config.update("jax_default_matmul_precision", "highest")  # float32, as PyTorch has it
    print(f"{jax.devices('gpu')[0].device_kind}\n")
    print("| Log | Model | Largest difference in a step's loss | Rows/s |\n|---|---|---|---|")
    differences = []
    for log in sorted(folder.iterdir()):
        for file in sorted(log.glob("*.pickle.gz")):
            difference, speed = replayed(file)
            differences.append(difference)
            kind = file.name.partition(".")[0]
            print(f"| {log.name} | {kind} | {difference:.0e} | {speed:,.0f} |", flush=True)
        peer = run_fuxictr.speed(dict(np.load(log / "peer.npz")), "cuda")
        print(f"| {log.name} | FuxiCTR's DIN | | {peer['rows_per_second']:,.0f} |")
    if not np.max(differences) < _LARGEST_DIFFERENCE:
        sys.exit("The GPU's steps are not the CPU's.")


main(Path(sys.argv[1]))
