"""Where training runs, and at what pace."""

import contextlib
import ctypes
import logging
from pathlib import Path
from typing import NamedTuple

import tensorflow as tf

from pipeline.config.model import Training
from pipeline.errors import ConfigError
from pipeline.trainer.layers.backend import Tricks

log = logging.getLogger(__name__)
_BATCH_WORTH_COMPILING = 1000
_STEPS_PER_CALL = 32


def prepare_devices(settings: Training) -> None:
    """Call before TensorFlow first computes anything; later, memory growth stays as it is."""
    _load_cusolver()
    gpus = tf.config.list_physical_devices("GPU")
    if settings.device == "gpu" and len(gpus) < settings.gpus:
        raise ConfigError(
            f"training.device is gpu and training.gpus is {settings.gpus}, but TensorFlow finds "
            f"{len(gpus)}. Check the driver and `pip install 'tensorflow[and-cuda]'`, or set "
            "training.device to auto. On Kubeflow, give --gpu-image, or set cluster.gpus to 0."
        )
    for gpu in gpus:
        with contextlib.suppress(RuntimeError):
            tf.config.experimental.set_memory_growth(gpu, True)


def _load_cusolver() -> None:
    """TensorFlow 2.21 does not look in this wheel's folder, and then finds no GPU."""
    for library in Path(tf.__file__).parents[1].glob("nvidia/cusolver/lib/libcusolver.so.*"):
        ctypes.CDLL(str(library))


def choose_strategy(settings: Training) -> tf.distribute.Strategy:
    gpus = [] if settings.device == "cpu" else tf.config.list_logical_devices("GPU")
    names = [gpu.name for gpu in gpus[: settings.gpus]]
    if names:
        log.info("  Training on %s.", ", ".join(names))
    if len(names) > 1:
        return tf.distribute.MirroredStrategy(names)
    return tf.distribute.OneDeviceStrategy(names[0] if names else "/device:CPU:0")


class Pace(NamedTuple):
    """How steps are run. All paces take the same steps."""

    tricks: Tricks
    steps_per_call: int

    @classmethod
    def of(cls, settings: Training, batch_size: int, strategy: tf.distribute.Strategy) -> "Pace":
        accelerated = on_accelerator(strategy)
        compiled_dice = batch_size >= _BATCH_WORTH_COMPILING and not accelerated
        # Within one call, TensorFlow's exchange between devices cannot change its shape.
        loops = strategy.num_replicas_in_sync == 1
        tricks = Tricks(accelerated, compiled_dice, settings.mixed_precision)
        return cls(tricks, _STEPS_PER_CALL if loops else 1)


def on_accelerator(strategy: tf.distribute.Strategy) -> bool:
    return "CPU" not in strategy.extended.worker_devices[0]
