"""The config file's schema. Nothing here imports TensorFlow, so mistakes are reported at once."""

from pipeline.config.features import Feature
from pipeline.config.loading import load_config
from pipeline.config.root import Config

__all__ = ["Config", "Feature", "load_config"]
