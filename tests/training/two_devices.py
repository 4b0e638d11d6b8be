"""Trains on two logical CPUs. Run by test_devices.py."""

import pickle
import sys
from pathlib import Path

import numpy as np
import tensorflow as tf

[cpu] = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)


def main():
    from pipeline.trainer.batches import examples
    from pipeline.trainer.fit import fit
    from pipeline.trainer.learner import Learner

    config, data = pickle.loads(Path(sys.argv[1]).read_bytes())
    rows = {name: data.encoding.table_rows(name) for name in data.encoding.vocabularies}
    mirrored = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])

    def step(learner, batches):
        learner.train_step(iter(examples(config, data.train, lambda: batches)), tf.constant(1.0))
        return learner.state()

    half = np.arange(300)
    alone = step(
        Learner(config, rows, tf.distribute.OneDeviceStrategy("CPU:0")), [np.r_[half, half]]
    )
    learner = Learner(config, rows, mirrored)
    initial = learner.state()
    together = step(learner, [half, half])
    learner.restore(initial)
    fitted = fit(config, data, learner)
    variables = [*(table.vectors for table in learner.tables.values()), *learner.dense]
    variables += [weight.value for weight in learner.ranker.non_trainable_weights]
    differ = any(not np.array_equal(*mirrored.experimental_local_results(v)) for v in variables)
    Path(sys.argv[2]).write_bytes(pickle.dumps((fitted, differ, (alone, together))))


main()
