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
from pipeline.fields import MAIN_LABEL
from pipeline.trainer.dense_weights import saved_weights
from pipeline.trainer.fit import Steps, new_learner
from pipeline.trainer.stream.examples import Examples
from pipeline.trainer.stream.fixed_shapes import in_a_fixed_shape
from pipeline.trainer.stream.training_data import TrainingData

_STEPS = 40


def gpu_cases(setup: Setup) -> None:
    log = write_reference_log(setup.folder / "1000000-40", 1_000_000)
    data, folder = bench_for(log).data, setup.folder / "gpu"
    folder.mkdir(exist_ok=True)
    window = next(data.windows())
    some = window._replace(impressions=window.impressions[: READY_BATCHES * BATCH])
    write_arrays(log, data, [some], folder / "peer.npz")
    cases = [_case(log.changed({"model.kind": kind}), data) for kind in ("base", "din", "dsin")]
    (folder / "cases.pickle").write_bytes(pickle.dumps(cases))


def _case(config: Config, data: TrainingData) -> dict[str, Any]:
    learner, table_rows = new_learner(config, data), data.encoder.table_rows
    steps = Steps(config, data, learner)
    list(islice(steps.epoch(), _STEPS))
    examples = Examples(config, learner.ranker.reach).of(next(steps.schedule.epoch()))
    example, state = in_a_fixed_shape(next(iter(examples)), table_rows), learner.state()
    vectors = {name: state[f"table/{name}"][rows] for name, rows in example.rows.items()}
    weights = saved_weights(learner.ranker, state)
    prediction, _ = learner.ranker.stateless_call(*weights, example.batch, vectors)
    return {
        "config": config.model_dump_json(),
        "table_rows": {name: table_rows[name] for name in vectors},
        "weights": weights,
        "vectors": vectors,
        "logit": prediction.logits[MAIN_LABEL].numpy(),
        "label": example.labels[MAIN_LABEL].numpy(),
        **tf.nest.map_structure(
            lambda t: t.numpy(), {"batch": example.batch, "rows": example.rows}
        ),
    }
