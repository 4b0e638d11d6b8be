"""A loop within a graph."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf


def loop_on_the_cpu(goes_on: Callable, body: Callable, start: Any, shapes: Any = None) -> Any:
    """`tf.while_loop`, kept as one op. Unrolled into switches, it would slow every op in it.

    One op has one device, so this is no loop for a GPU that takes its batches from the host.
    """
    with tf.experimental.function_executor_type("SINGLE_THREADED_EXECUTOR"):
        return tf.while_loop(goes_on, body, start, shapes)
