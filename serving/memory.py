"""Has glibc keep freed memory. By default every step and request faults its tensors in anew."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_TRIM_THRESHOLD, _TOP_PAD, _MMAP_THRESHOLD, _MMAP_MAX = -1, -2, -3, -4
_DEFAULT_MMAP_MAX = 65536
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def keep_freed_memory() -> None:
    """For the life of the process, for blocks of up to 32 MiB, glibc's highest threshold."""
    if _GLIBC:
        _GLIBC.mallopt(_MMAP_THRESHOLD, 32 << 20)
        _GLIBC.mallopt(_TOP_PAD, 64 << 20)
        _GLIBC.mallopt(_TRIM_THRESHOLD, 1 << 30)


def return_freed_memory() -> None:
    if _GLIBC:
        _GLIBC.malloc_trim(0)


@contextmanager
def keeping_all_freed_memory() -> Iterator[None]:
    """For a while, for blocks of any size."""
    keep_freed_memory()
    if _GLIBC:
        _GLIBC.mallopt(_MMAP_MAX, 0)
    try:
        yield
    finally:
        if _GLIBC:
            _GLIBC.mallopt(_MMAP_MAX, _DEFAULT_MMAP_MAX)
        return_freed_memory()
