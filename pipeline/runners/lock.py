"""One run at a time in a work folder."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from filelock import FileLock, Timeout

from pipeline.config import Config
from pipeline.errors import DinflowError

log = logging.getLogger(__name__)


@contextmanager
def exclusive(config: Config, wait: bool = False) -> Iterator[None]:
    """The operating system holds the lock, so it ends with its process, however that ends."""
    config.pipeline_dir.mkdir(parents=True, exist_ok=True)
    lock = FileLock(config.pipeline_dir / "lock")
    try:
        held = lock.acquire(blocking=False)
    except Timeout:
        busy = f"Another dinflow command is working in {config.pipeline_dir}."
        if not wait:
            raise DinflowError(f"{busy} Wait for it, or stop it.") from None
        log.info("%s Waiting for it.", busy)
        held = lock.acquire()
    with held:
        yield
