"""Imports TensorFlow Serving's messages without starting TensorFlow.

The messages import a few generated files from the `tensorflow` package, whose `__init__` loads
the whole runtime. That takes seconds, and a client uses none of it.
"""

import importlib.util
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def protos_only() -> Iterator[None]:
    """Imports in this block skip TensorFlow's `__init__`; later ones get the real package.

    For a program's start, before it has other threads that might import TensorFlow.
    """
    spec = None if "tensorflow" in sys.modules else importlib.util.find_spec("tensorflow")
    if spec is None:
        yield
        return
    sys.modules["tensorflow"] = importlib.util.module_from_spec(spec)
    try:
        yield
    finally:
        for name in [name for name in sys.modules if name.partition(".")[0] == "tensorflow"]:
            del sys.modules[name]
