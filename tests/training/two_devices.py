"""Trains on two logical CPUs. Run by test_devices.py."""

import pickle
import sys
from pathlib import Path

import numpy as np
import tensorflow as tf

[cpu] = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)


def main():
    from pipeline.trainer import devices
    from pipeline.trainer.fit import fit
    from pipeline.trainer.learner import Learner
    from pipeline.trainer.stream.schedule import Batches
    from pipeline.trainer.stream.training_data import TrainingData
    from tests.training.stepping import one_step

    config, *folders = pickle.loads(Path(sys.argv[1]).read_bytes())
    data, mirrored = (
        TrainingData(config, *folders),
        tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]),
    )
    window, twice = next(data.train.windows()), np.tile(np.arange(300), 2)
    single = Learner(config, data, tf.distribute.OneDeviceStrategy("CPU:0"))
    alone = one_step(config, single, Batches.of(window, twice, 600))
    learner = Learner(config, data, mirrored)
    initial = learner.state()
    together = one_step(config, learner, Batches.of(window, twice, 300, devices=2))
    learner.restore(initial)
    devices.on_accelerator = lambda _: True  # as several devices always are
    fitted = fit(config, data, learner)
    variables = [*(table.vectors for table in learner.tables.values()), learner.dense.vector]
    variables += [weight.value for weight in learner.ranker.non_trainable_weights]
    differ = any(not np.array_equal(*mirrored.experimental_local_results(v)) for v in variables)
    Path(sys.argv[2]).write_bytes(pickle.dumps((fitted, differ, (alone, together))))


main()
