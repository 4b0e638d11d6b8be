"""The Dockerfile's steps work with no compiler, and give images that run the demo."""

import shutil
from pathlib import Path

import pytest

from tests.kubeflow.replay import base_image, build, write_context

pytestmark = pytest.mark.images
ROOT = Path(__file__).parents[2]
DOCKERFILE = ROOT / "kubeflow/Dockerfile"
# With no driver, TensorFlow never gets as far as these, so they are opened by name as it would.
CUDA = """
import ctypes
from pipeline.config.model import Training
from pipeline.trainer.devices import prepare_devices
prepare_devices(Training())
ctypes.CDLL("libcusolver.so.11")
"""


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    folder = tmp_path_factory.mktemp("images")
    base = base_image(folder / "base")
    assert not base.run("sh", "-c", "command -v cc gcc g++ clang || true")
    write_context(DOCKERFILE, ROOT, folder / "context")
    yield build(DOCKERFILE, folder / "context", base, folder)
    shutil.rmtree(folder)  # some 15 GB


@pytest.mark.parametrize("stage", ["cpu", "gpu"])
def test_the_demo_runs_as_the_images_user(images, stage):
    image = images[stage]
    assert image.run("id", "-u") == "1000\n"
    assert "kubeflow" in image.run(*image.command)
    assert "Ranked by version 1" in image.run("dinflow", "demo")


def test_cusolver_is_found_by_the_images_path_and_without_it(images):
    images["gpu"].run("python", "-c", "import ctypes; ctypes.CDLL('libcusolver.so.11')")
    images["gpu"].run("env", "-u", "LD_LIBRARY_PATH", "python", "-c", CUDA)
