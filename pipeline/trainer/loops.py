"""A loop within a graph."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf


def loop(goes_on: Callable, body: Callable, start: Any, shapes: Any = None) -> Any:
    """`tf.while_loop`, kept as one op. Unrolled into switches, it would slow every op in it."""
    with tf.experimental.function_executor_type("SINGLE_THREADED_EXECUTOR"):
        return tf.while_loop(goes_on, _with_usual_executor(body), start, shapes)


def _with_usual_executor(body: Callable) -> Callable:
    def traced(*values: Any) -> Any:
        with tf.experimental.function_executor_type(""):
            return body(*values)

    return traced
