"""Where training runs."""

import logging

import tensorflow as tf

from pipeline.config.model import Training
from pipeline.errors import ConfigError

log = logging.getLogger(__name__)


def prepare_devices(settings: Training) -> None:
    gpus = tf.config.list_physical_devices("GPU")
    if settings.device == "gpu" and not gpus:
        raise ConfigError("training.device is gpu, but TensorFlow finds none.")


def choose_strategy(settings: Training) -> tf.distribute.Strategy:
    return tf.distribute.get_strategy()
