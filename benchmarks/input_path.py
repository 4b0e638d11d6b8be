"""Prints the rows a second of DIN's stream of batches: `python - CONFIG earlier|today < this file`.

It also runs in the earlier commit's checkout, so what only one of the two has is imported late.
"""

import json
import os
import sys
import time
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import tensorflow as tf

from benchmarks.harness import bench_for
from pipeline.config import Config, load_config
from serving import memory

_BATCH, _WARM_UP, _TIMED = 2048, 10, 64
_SETTINGS = {"model.kind": "din", "training.batch_size": _BATCH, "training.epochs": 1000}
_DROPOUT = defaultdict(lambda: 0.1, item=0.1)


def earlier_stream(config: Config, data: Any) -> Iterable[tf.data.Dataset]:
    from pipeline.trainer.batches import examples

    from pipeline.trainer.fit import Schedule

    yield examples(config, data.train, Schedule(config, data.train, -1, 1), _DROPOUT)


def todays_streams(config: Config, data: Any) -> Iterable[tf.data.Dataset]:
    """With the inputs that the earlier commit had, and with all."""
    from pipeline.interest import Reach
    from pipeline.trainer.stream.examples import Examples
    from pipeline.trainer.stream.schedule import Schedule

    for each in (config.changed({"model.paper": True}), config):
        batches = next(Schedule(each, data.train, _BATCH, devices=1).epoch())
        yield Examples(each, Reach(each.model.history_length), _DROPOUT).of(batches)


def rows_per_second(stream: tf.data.Dataset) -> float:
    """The best of five passes. Within a graph, as the Trainer draws them."""

    @tf.function(autograph=False)
    def draw(examples: Any, count: tf.Tensor) -> tf.Tensor:
        def one(done: tf.Tensor) -> list[tf.Tensor]:
            next(examples)
            return [done + 1]

        return tf.while_loop(lambda done: done < count, one, [0])

    seconds = []
    for examples in (iter(stream) for _ in range(5)):
        draw(examples, tf.constant(_WARM_UP))
        started = time.perf_counter()
        draw(examples, tf.constant(_TIMED))
        seconds.append(time.perf_counter() - started)
    return _TIMED * _BATCH / min(seconds)


if __name__ == "__main__":
    is_earlier = sys.argv[2] == "earlier"
    if not is_earlier:
        memory.own_the_process()
    din = load_config(Path(sys.argv[1])).changed(_SETTINGS)
    streams = earlier_stream if is_earlier else todays_streams
    prepared = bench_for(din).data
    with memory.keeping_all_freed_memory():
        print(json.dumps(list(map(rows_per_second, streams(din, prepared)))), flush=True)
    os._exit(0)
