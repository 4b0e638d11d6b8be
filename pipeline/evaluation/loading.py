"""Lets the components of a local run load each model once."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from serving.saved_model import LoadedModel

_shared = ContextVar[dict[str, LoadedModel] | None]("shared", default=None)


@contextmanager
def sharing_models() -> Iterator[None]:
    models: dict[str, LoadedModel] = {}
    before = _shared.set(models)
    try:
        yield
    finally:
        _shared.reset(before)
        for model in models.values():
            model.close()


@contextmanager
def loaded(folder: str | Path) -> Iterator[LoadedModel]:
    if (models := _shared.get()) is None:
        with LoadedModel(folder) as model:
            yield model
        return
    if str(folder) not in models:
        models[str(folder)] = LoadedModel(folder)
    yield models[str(folder)]
