"""Records a real log's stream of batches, with the losses of TensorFlow's steps on the CPU."""

import gzip
import pickle
from functools import partial
from typing import Any

import tensorflow as tf

from benchmarks.harness import Setup, bench_for
from benchmarks.peers.arrays import write_arrays
from benchmarks.peers.timing import BATCH, READY_BATCHES
from pipeline.config import Config, load_config
from pipeline.config.model import BUILT_IN_KINDS
from pipeline.config.objectives import MAIN_LABEL
from pipeline.trainer.dense_weights import saved_weights
from pipeline.trainer.devices import Pace
from pipeline.trainer.fit import new_learner
from pipeline.trainer.layers.backend import Tricks
from pipeline.trainer.learner import Manner
from pipeline.trainer.stream.examples import Examples
from pipeline.trainer.stream.fixed_shapes import in_a_fixed_shape
from pipeline.trainer.stream.schedule import Schedule
from pipeline.trainer.stream.training_data import TrainingData

_STEPS = 40


def gpu_cases(setup: Setup) -> None:
    for log in map(load_config, setup.logs):
        data, folder = bench_for(log).data, setup.folder / "gpu" / log.name
        folder.mkdir(parents=True, exist_ok=True)
        window = next(data.train.windows())
        some = window._replace(impressions=window.impressions[: READY_BATCHES * BATCH])
        write_arrays(log.changed({"model.kind": "din"}), data, [some], folder / "peer.npz")
        for kind in BUILT_IN_KINDS:
            case = pickle.dumps(_case(log.changed({"model.kind": kind}), data))
            (folder / f"{kind}.pickle.gz").write_bytes(gzip.compress(case, 6))


def _case(config: Config, data: TrainingData) -> dict[str, Any]:
    learner = new_learner(config, data)
    padding = partial(in_a_fixed_shape, table_rows=data.encoder.table_rows)
    batches = next(Schedule(config, data.train, BATCH, devices=1).epoch())
    stream = Examples(config, learner.ranker.reach, finish=padding).of(batches).take(_STEPS)
    state, examples = learner.state(), iter(stream)
    step = partial(learner.train, examples, tf.constant(1), Pace(Tricks(), 1), Manner.of(1))
    steps = [(each.batch, each.rows, each.labels[MAIN_LABEL], each.weights) for each in stream]
    return {
        "config": config.model_dump_json(),
        "weights": saved_weights(learner.ranker, state),
        "tables": {name: state[f"table/{name}"] for name in learner.tables},
        "accumulators": {name: state[f"accumulator/{name}"] for name in learner.tables},
        "steps": tf.nest.map_structure(lambda tensor: tensor.numpy(), steps),
        "losses": [float(step()) for _ in steps],
    }
