"""One awkward log, prepared once by the real pipeline, and models trained on it."""

from dataclasses import dataclass
from functools import cache
from unittest import mock

import numpy as np
import polars as pl
import pytest

from pipeline.config import Config, load_config
from pipeline.runners.comparison import Bench
from pipeline.runners.local import prepared
from pipeline.trainer.export.saving import export_model
from pipeline.trainer.fit import Fitted
from serving.saved_model import LoadedModel
from tests.training.awkward_log import write_awkward_log


@pytest.fixture(scope="session")
def config(tmp_path_factory) -> Config:
    return load_config(write_awkward_log(tmp_path_factory.mktemp("awkward")))


@pytest.fixture(scope="session")
def bench(config) -> Bench:
    # The caller's own arguments must not reach TFX.
    with mock.patch("sys.argv", ["caller", "-v", "x"]), prepared(config, "Transform") as steps:
        return Bench(config, steps)


@pytest.fixture(scope="session")
def log(config) -> pl.DataFrame:
    return pl.read_parquet(config.data.impressions.path)


@dataclass
class Trained:
    config: Config
    fitted: Fitted
    model: LoadedModel

    def run(self, signature="serving_default", **request) -> dict[str, np.ndarray]:
        return self.model.run(signature, request)


@pytest.fixture(scope="session")
def trained(config, bench, tmp_path_factory):
    @cache
    def train(kind: str) -> Trained:
        own, folder = config.changed({"model.kind": kind}), tmp_path_factory.mktemp(kind)
        fitted, _ = bench.train(own)
        export_model(own, bench.data, fitted, folder)
        return Trained(own, fitted, LoadedModel(folder))

    return train
