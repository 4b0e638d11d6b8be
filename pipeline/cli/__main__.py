"""The `dinflow` program. It imports the commands late, so that Ctrl-C is quiet from the start."""

import os
import signal
import sys
import threading
import time
from contextlib import suppress

import psutil

_INTERRUPTED = 130
_CLEAN_UP_SECONDS = 2
_INHERITED = set(psutil.Process().children())  # such as the `tee` of a shell's `> >(tee log)`


def main() -> None:
    try:
        _enforce_interrupts()
        from pipeline.cli.app import exit_status

        status = exit_status()
    except KeyboardInterrupt:
        status = _INTERRUPTED
    with suppress(OSError):
        sys.stdout.flush()
    _exit_at_once(status)


def _exit_at_once(status: int) -> None:
    """TensorFlow and Beam take seconds to shut down, and print while they do.

    That skips the handlers with which Beam stops its job servers and workers.
    """
    for child in set(psutil.Process().children()) - _INHERITED:
        with suppress(psutil.Error):
            child.kill()
    os._exit(status)


def _enforce_interrupts() -> None:
    """Ends the process soon after Ctrl-C, even if a library blocks or swallows the exception."""
    signals, announcer = os.pipe()
    os.set_blocking(announcer, False)
    signal.set_wakeup_fd(announcer)

    def watch() -> None:
        # A command with a handler of its own takes the time that it needs.
        while signal.getsignal(os.read(signals, 1)[0]) is not signal.default_int_handler:
            pass
        time.sleep(_CLEAN_UP_SECONDS)
        _exit_at_once(_INTERRUPTED)

    threading.Thread(target=watch, name="interrupts", daemon=True).start()


if __name__ == "__main__":
    main()
