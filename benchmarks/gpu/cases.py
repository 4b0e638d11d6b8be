"""Writes batches and briefly trained weights, with the logits that TensorFlow gives on the CPU."""

import pickle
from itertools import islice
from typing import Any

import tensorflow as tf

from benchmarks.harness import Setup, bench_for
from benchmarks.logs import write_reference_log
from benchmarks.peers.arrays import write_arrays
from benchmarks.peers.timing import BATCH, READY_BATCHES
from pipeline.config import Config
from pipeline.trainer.batches import examples
from pipeline.trainer.fit import Schedule, new_learner, training_steps
from pipeline.trainer.learner import dense_weights
from pipeline.trainer.training_data import TrainingData

_STEPS = 40


def gpu_cases(setup: Setup) -> None:
    log = write_reference_log(setup.folder / "1000000-40", 1_000_000)
    data, folder = bench_for(log).data, setup.folder / "gpu"
    folder.mkdir(exist_ok=True)
    rows = slice(READY_BATCHES * BATCH)
    some = data.train._replace(label=data.train.label[rows], user=data.train.user[rows])
    write_arrays(log, data, some, folder / "peer.npz")
    cases = [_case(log.changed({"model.kind": kind}), data) for kind in ("base", "din", "dsin")]
    (folder / "cases.pickle").write_bytes(pickle.dumps(cases))


def _case(config: Config, data: TrainingData) -> dict[str, Any]:
    learner, schedule = new_learner(config, data), Schedule(config, data.train, -1, 1)
    list(islice(training_steps(config, data, learner, schedule, averaging=1), _STEPS))
    example, state = next(iter(examples(config, data.train, schedule))), learner.state()
    vectors = {name: state[f"table/{name}"][rows] for name, rows in example.rows.items()}
    weights = dense_weights(state)
    prediction, _ = learner.ranker.stateless_call(*weights, example.batch, vectors)
    return {
        "config": config.model_dump_json(),
        "table_rows": {name: data.encoding.table_rows(name) for name in vectors},
        "weights": weights,
        "vectors": vectors,
        "logit": prediction.logit.numpy(),
        **tf.nest.map_structure(lambda t: None if t is None else t.numpy(), example._asdict()),
    }
