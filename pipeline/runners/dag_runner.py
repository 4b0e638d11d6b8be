"""What makes LocalDagRunner a good guest in another program's process."""

import gc
import logging
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

log = logging.getLogger(__name__)


@contextmanager
def no_arguments() -> Iterator[None]:
    """TFX parses the calling program's command line as its own, and fails on a `-v`."""
    arguments, sys.argv = sys.argv, sys.argv[:1]
    try:
        yield
    finally:
        sys.argv = arguments


@contextmanager
def rare_collections() -> Iterator[None]:
    """The frameworks make millions of objects, and Python's collector keeps walking them all."""
    thresholds = gc.get_threshold()
    gc.set_threshold(200_000, 20, 20)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


@contextmanager
def showing_progress() -> Iterator[None]:
    """LocalDagRunner has no hooks, but it logs each component's start and end."""
    started, reused = 0.0, False

    def watch(record: logging.LogRecord) -> bool:
        nonlocal started, reused
        if record.msg == "Component %s is running.":
            started, reused = time.perf_counter(), False
        elif str(record.msg).startswith("A cached execution"):
            reused = True
        elif record.msg == "Component %s is finished.":
            took = "reused" if reused else f"{time.perf_counter() - started:5.1f} s"
            log.info("%-19s %7s", record.getMessage().split()[1], took)
        return record.levelno >= logging.WARNING

    from absl import logging as absl_logging

    logger, verbosity = absl_logging.get_absl_logger(), absl_logging.get_verbosity()
    absl_logging.set_verbosity(absl_logging.INFO)
    logger.addFilter(watch)
    try:
        yield
    finally:
        logger.removeFilter(watch)
        absl_logging.set_verbosity(verbosity)
