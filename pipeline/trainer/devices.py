"""Where training runs."""

import contextlib
import logging

import tensorflow as tf

from pipeline.config.model import Training
from pipeline.errors import ConfigError

log = logging.getLogger(__name__)


def prepare_devices(settings: Training) -> None:
    """Call before TensorFlow first computes anything; later, memory growth stays as it is."""
    gpus = tf.config.list_physical_devices("GPU")
    if settings.device == "gpu" and len(gpus) < settings.gpus:
        raise ConfigError(
            f"training.device is gpu and training.gpus is {settings.gpus}, but TensorFlow finds "
            f"{len(gpus)}. Check the driver and `pip install 'tensorflow[and-cuda]'`, or set "
            "training.device to auto."
        )
    for gpu in gpus:
        with contextlib.suppress(RuntimeError):
            tf.config.experimental.set_memory_growth(gpu, True)


def choose_strategy(settings: Training) -> tf.distribute.Strategy:
    gpus = [] if settings.device == "cpu" else tf.config.list_logical_devices("GPU")
    names = [gpu.name for gpu in gpus[: settings.gpus]]
    if names:
        log.info("  Training on %s.", ", ".join(names))
    if len(names) > 1:
        return tf.distribute.MirroredStrategy(names)
    return tf.distribute.OneDeviceStrategy(names[0] if names else "/device:CPU:0")


def on_cpu(strategy: tf.distribute.Strategy) -> bool:
    return "CPU" in strategy.extended.worker_devices[0]
