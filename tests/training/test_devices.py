"""Several devices, and what a GPU needs."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from tensorflow.python.framework.kernels import get_registered_kernels_for_op

from pipeline.errors import ConfigError
from pipeline.trainer import devices
from pipeline.trainer.devices import prepare_devices
from pipeline.trainer.fit import new_learner
from pipeline.trainer.steps import Steps
from pipeline.trainer.validator import Validator

SLOW = pytest.mark.slow


@pytest.mark.slow
def test_two_devices_match_one(trained, bench, tmp_path):
    """In a process of its own, since devices are fixed when TensorFlow starts."""
    one = trained("din")
    (tmp_path / "in").write_bytes(pickle.dumps((one.config, bench.graph_dir, bench.examples_dir)))
    command = [
        sys.executable,
        "-m",
        "tests.training.two_devices",
        tmp_path / "in",
        tmp_path / "out",
    ]
    subprocess.run(command, check=True, capture_output=True)
    two, copies_differ, after_a_step = pickle.loads((tmp_path / "out").read_bytes())

    assert not copies_differ
    assert two.best.gauc == pytest.approx(one.fitted.best.gauc, abs=0.025)
    assert two.best.logloss == pytest.approx(one.fitted.best.logloss, abs=0.012)
    # With the same impressions on both devices, one step is the step of both together on one.
    alone, together = after_a_step
    for name, values in alone.items():
        if name.startswith(("table/", "accumulator/", "moving/", "momentum/")):
            assert_allclose(together[name], values, rtol=1e-3, atol=1e-5, err_msg=name)


@pytest.mark.parametrize("kind", ["din", *(pytest.param(k, marks=SLOW) for k in ("base", "dsin"))])
def test_an_accelerators_epoch_has_a_few_shapes_and_takes_the_same_steps(
    bench, config, kind, monkeypatch
):
    settings = {"training.regularization": 0.01, "training.learning_rate": 0.001}
    config = config.changed({"model.kind": kind, "model.history_length": 20} | settings)

    train = bench.data.train

    def epoch():
        learner = new_learner(config, bench.data)
        steps = Steps(config, bench.data, learner)
        return (
            steps,
            np.array([(n, loss) for n, loss in steps.through(steps.schedule(train))]),
            learner.state(),
        )

    with monkeypatch.context() as plainly:
        plainly.setattr(devices, "_STEPS_PER_CALL", 1)
        _, plain_calls, plain_state = epoch()
    monkeypatch.setattr(devices, "on_accelerator", lambda _: True)
    steps, calls, state = epoch()
    assert calls[0, 0] == 32
    assert_allclose(calls[0, 1], plain_calls[:32, 1].sum(), rtol=1e-4)
    assert_allclose(calls.sum(0), plain_calls.sum(0), rtol=1e-4)
    for name in ("table/item", "accumulator/tags", "average/label.head/kernel#2"):
        assert_allclose(state[name], plain_state[name], rtol=1e-2, atol=2e-3, err_msg=name)
    examples = steps._examples.of(next(steps.schedule(train).epoch()))
    assert len({str([each.shape for each in tf.nest.flatten(e)]) for e in examples}) <= 4


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["base", "din", "dsin"])
def test_xla_compiles_the_whole_step_at_most_twelve_times(bench, config, kind, tmp_path):
    """By XLA's own dump, which has a file for each compilation."""
    given = (config.changed({"model.kind": kind}), bench.graph_dir, bench.examples_dir)
    script = """if True:
        import pickle, sys
        from pipeline.trainer import devices, fit
        devices.on_accelerator = lambda _: True
        config, *folders = pickle.load(sys.stdin.buffer)
        data = fit.TrainingData(config, *folders)
        next(fit.Training(config, data, fit.new_learner(config, data)).epochs())
    """
    environment = os.environ | {"XLA_FLAGS": f"--xla_dump_to={tmp_path}"}
    command = [sys.executable, "-c", script]
    subprocess.run(command, input=pickle.dumps(given), env=environment, check=True)
    compiled = [file.read_text() for file in tmp_path.glob("*before_optimizations.txt")]
    assert 1 <= len(compiled) <= 12
    assert all("MatMul" in text and "ResourceScatterSub" in text for text in compiled)


@pytest.mark.parametrize("kind", ["din", "dsin", "dien", "bst"])
def test_each_numeric_op_of_validation_has_a_gpu_kernel(bench, config, kind):
    """It is not compiled, as training is."""
    config = config.changed({"model.kind": kind, "model.softmax": True})
    validator = Validator(config, new_learner(config, bench.data), bench.data)
    graph = validator.predict.get_concrete_function().graph.as_graph_def()
    nodes = [*graph.node, *(node for each in graph.library.function for node in each.node_def)]
    float32 = tf.float32.as_datatype_enum
    numeric = {node.op for node in nodes if any(a.type == float32 for a in node.attr.values())}
    assert {"MatMul", "Softmax"} <= numeric
    assert "UnsortedSegmentSum" in numeric or kind in ("dien", "bst")  # which pack nothing
    on_gpu = {
        name
        for name in numeric
        for kernel in get_registered_kernels_for_op(name).kernel
        if kernel.device_type in ("GPU", "DEFAULT")
    }
    assert numeric == on_gpu


@pytest.mark.skipif(bool(tf.config.list_physical_devices("GPU")), reason="a GPU is present")
def test_a_demanded_gpu_that_is_absent(config):
    with pytest.raises(ConfigError, match=r"training\.device is gpu .* finds 0"):
        prepare_devices(config.changed({"training.device": "gpu"}).training)
