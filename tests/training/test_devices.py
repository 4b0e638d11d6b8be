"""Several devices, and what a GPU needs."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from tensorflow.python.framework.kernels import get_registered_kernels_for_op

from pipeline.errors import ConfigError
from pipeline.trainer.batches import examples
from pipeline.trainer.devices import prepare_devices
from pipeline.trainer.fit import new_learner


def test_two_devices_match_one(trained, bench, tmp_path):
    """In a process of its own, since devices are fixed when TensorFlow starts."""
    one = trained("din")
    (tmp_path / "in").write_bytes(pickle.dumps((one.config, bench.data)))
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


@pytest.mark.parametrize("kind", ["din", "dsin"])
def test_each_numeric_op_of_a_step_has_a_gpu_kernel(bench, config, kind):
    config = config.changed(
        {
            "model.kind": kind,
            "model.softmax": True,
            "model.dropout": 0.1,
            "training.regularization": 0.01,
        }
    )
    batches = iter(examples(config, bench.data.train, lambda: [np.arange(9)]))
    learner = new_learner(config, bench.data)
    step = learner.train_step.get_concrete_function(batches, tf.constant(1.0))
    numeric = {
        op.type
        for op in step.graph.get_operations()
        if any(tensor.dtype.is_floating for tensor in op.inputs)
    }
    assert {"MatMul", "ResourceSparseApplyAdagradV2", "UnsortedSegmentSum"} <= numeric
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
