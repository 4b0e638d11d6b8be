"""Has glibc keep freed memory. By default every step and request faults its tensors in anew.

That cannot be undone, so it is only done in a process that is dinflow's own.
"""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

from serving.threads import halve_threads_per_op

_TRIM_THRESHOLD, _TOP_PAD, _MMAP_THRESHOLD, _MMAP_MAX = -1, -2, -3, -4
_DEFAULT_MMAP_MAX = 65536
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_is_own_process = False


def own_the_process() -> None:
    """Call before TensorFlow first computes anything."""
    global _is_own_process
    _is_own_process = True
    halve_threads_per_op()


def keep_freed_memory() -> None:
    """For blocks of up to 32 MiB, glibc's highest threshold."""
    _set({_MMAP_THRESHOLD: 32 << 20, _TOP_PAD: 64 << 20, _TRIM_THRESHOLD: 1 << 30})


def return_freed_memory() -> None:
    if _GLIBC:
        _GLIBC.malloc_trim(0)


@contextmanager
def keeping_all_freed_memory() -> Iterator[None]:
    """For a while, for blocks of any size."""
    keep_freed_memory()
    _set({_MMAP_MAX: 0})
    try:
        yield
    finally:
        _set({_MMAP_MAX: _DEFAULT_MMAP_MAX})
        return_freed_memory()


def _set(options: dict[int, int]) -> None:
    if _GLIBC and _is_own_process:
        for option, value in options.items():
            _GLIBC.mallopt(option, value)
