"""The terminal: results on standard output, progress on standard error, noise in a file."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from rich.console import Console

# Without markup, text from a log or a config is never taken for formatting.
result_console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
progress_console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
_OWN_LOGGERS = ("pipeline", "serving")


class _ProgressHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        style = "yellow" if record.levelno >= logging.WARNING else None
        progress_console.print(record.getMessage(), style=style)


@contextmanager
def framework_logs(path: Path | None) -> Iterator[None]:
    """Sends all that TensorFlow, Beam and TFX print to `path`, and shows dinflow's own progress.

    File descriptors are redirected, because much of the noise comes from C++.
    """
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
    handler = _ProgressHandler()
    for name in _OWN_LOGGERS:
        logger = logging.getLogger(name)
        logger.setLevel(logging.INFO)
        logger.handlers, logger.propagate = [handler], False
    with (
        open(path or os.devnull, "ab") as log,
        _diverted(1, result_console, log.fileno()),
        _diverted(2, progress_console, log.fileno()),
    ):
        yield


@contextmanager
def _diverted(descriptor: int, console: Console, target: int) -> Iterator[None]:
    """Points `descriptor` at `target`, while `console` keeps writing where it did."""
    stream = sys.stdout if descriptor == 1 else sys.stderr
    previous = console.file
    stream.flush()
    with open(os.dup(descriptor), "w", encoding=stream.encoding, errors="replace") as original:
        if previous is stream:
            console.file = original
        os.dup2(target, descriptor)
        try:
            yield
        finally:
            with suppress(OSError):  # the log's disk may be full
                stream.flush()
            os.dup2(original.fileno(), descriptor)
            console.file = previous
