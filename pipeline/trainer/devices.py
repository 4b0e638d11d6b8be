"""Where training runs, and how the process is set up for it."""

import contextlib
import ctypes
import logging
import platform
from collections.abc import Iterator

import tensorflow as tf

from pipeline.config.model import Training
from pipeline.errors import ConfigError

log = logging.getLogger(__name__)
# glibc's mallopt: each parameter's value while training, and its default.
_MALLOC = {-4: (0, 65536), -2: (64 << 20, 128 << 10), -1: (2**31 - 1, 64 << 20)}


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


@contextlib.contextmanager
def keeping_freed_memory() -> Iterator[None]:
    """Otherwise glibc returns each large tensor to the system, and every step faults it in anew."""
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    for parameter, (value, _) in _MALLOC.items():
        libc.mallopt(parameter, value)
    try:
        yield
    finally:
        for parameter, (_, default) in _MALLOC.items():
            libc.mallopt(parameter, default)
        libc.malloc_trim(0)
