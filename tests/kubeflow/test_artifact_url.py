"""Artifacts at a URL. TensorFlow reads file:// by itself, and pathlib cannot."""

import subprocess
import sys

import pytest

from tests.shops import write_config, write_log

pytestmark = pytest.mark.kubeflow
# Teaches Beam and TFX the scheme, and then runs the command line.
DINFLOW = """
from apache_beam.io.filesystem import FileMetadata
from apache_beam.io.localfilesystem import LocalFileSystem
from tfx.dsl.io import filesystem_registry
from tfx.dsl.io.plugins.tensorflow_gfile import TensorflowFilesystem

def plain(value):
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    return value.removeprefix("file://") if isinstance(value, str) else value

class BeamFiles(LocalFileSystem):
    scheme = classmethod(lambda cls: "file")

    def split(self, path):
        return tuple(path.rsplit("/", 1))

    def _list(self, folder):
        for file in LocalFileSystem(None)._list(plain(folder)):
            yield FileMetadata(f"file://{file.path}", file.size_in_bytes)

def delegate(name):
    def method(self, *arguments, **options):
        return getattr(LocalFileSystem(None), name)(*plain(arguments), **options)
    setattr(BeamFiles, name, method)

for name in "mkdirs create open copy rename exists size last_updated metadata delete".split():
    delegate(name)

class TfxFiles(TensorflowFilesystem):
    SUPPORTED_SCHEMES = ["file://"]

filesystem_registry.DEFAULT_FILESYSTEM_REGISTRY.register(TfxFiles, priority=0)
from pipeline.cli.__main__ import main
main()
"""


def test_two_runs_keep_every_artifact_at_the_url(tmp_path):
    sections = {"retention": {"runs": 1}, "gate": {"tolerance": 0.05}}
    config = write_config(tmp_path, storage={"artifacts": f"file://{tmp_path}/bucket"}, **sections)
    for share in (0.8, 1.0):
        write_log(tmp_path, share)
        command = [sys.executable, "-c", DINFLOW, "run", config]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        assert "only the verdict" not in done.stderr
    assert "against live version 1" in done.stdout
    assert len(list(tmp_path.glob("bucket/shop/store-*/Trainer/model/*"))) == 1
    assert not list(tmp_path.rglob("live-model"))
    assert not (tmp_path / "runs/pipelines/shop/artifacts").exists()
