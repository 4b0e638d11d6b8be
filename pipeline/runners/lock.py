"""One run at a time in a work folder."""

from collections.abc import Iterator
from contextlib import contextmanager

from filelock import FileLock, Timeout

from pipeline.config import Config
from pipeline.errors import DinflowError


@contextmanager
def exclusive(config: Config, wait: bool = False) -> Iterator[None]:
    """The operating system holds the lock, so it ends with its process, however that ends."""
    config.pipeline_dir.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(config.pipeline_dir / "lock").acquire(blocking=wait)
    except Timeout:
        raise DinflowError(
            f"Another dinflow command is working in {config.pipeline_dir}. Wait for it, or stop it."
        ) from None
    with held:
        yield
