"""The stopwatches, shared by dinflow and the peers."""

import statistics
import time
from collections.abc import Callable

BATCH = 2048
CANDIDATES = 200
READY_BATCHES = 20  # the peers cycle through these, with no input pipeline


def rows_per_second(step: Callable[[], object], warm_up: int = 5, seconds: float = 8) -> float:
    for _ in range(warm_up):
        step()
    steps, started = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - started) < seconds:
        step()
        steps += 1
    return steps * BATCH / elapsed


def median_milliseconds(call: Callable[[], object], repeats: int = 300) -> float:
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        call()
        times.append(time.perf_counter() - started)
    return 1000 * statistics.median(times)
