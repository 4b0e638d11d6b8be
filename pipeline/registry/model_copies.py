"""Copies of a model between the serving volume and artifacts that live at a URL."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from tfx.dsl.io import fileio
from tfx.utils.io_utils import copy_dir

from pipeline.storage import is_url


@contextmanager
def on_disk(model_dir: str) -> Iterator[Path]:
    if not is_url(model_dir):
        yield Path(model_dir)
        return
    with TemporaryDirectory() as scratch:
        copy_dir(model_dir, f"{scratch}/model")
        yield Path(scratch, "model")


@contextmanager
def seen_by_workers(model_dir: str, artifact_uri: str) -> Iterator[str]:
    """Workers that reach artifacts by URL may have no serving volume."""
    if not is_url(artifact_uri):
        yield model_dir
        return
    copy = f"{artifact_uri}/live-model"
    copy_dir(model_dir, copy)
    try:
        yield copy
    finally:
        fileio.rmtree(copy)
