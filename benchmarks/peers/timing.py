"""The stopwatches, shared by dinflow and the peers."""

import statistics
import sys
import time
from collections.abc import Callable

ATTENTION = (36,)  # the paper's widths for DIN
BATCH = 2048
CANDIDATES = 200
READY_BATCHES = 20  # the peers cycle through these, with no input pipeline
_TIMED_SECONDS = 8


def the_faster(speed: Callable[[bool], dict[str, float]]) -> dict[str, float]:
    """A peer's better figures, without its framework's compiler and with it."""
    results = [speed(False)]
    try:
        results.append(speed(True))
    except Exception as error:
        print(f"The peer cannot be compiled: {str(error)[:300]}", file=sys.stderr)
    print(f"Plain, and compiled: {results}", file=sys.stderr)
    return best_of(results)


def best_of(results: list[dict[str, float]]) -> dict[str, float]:
    return {
        "rows_per_second": max(each["rows_per_second"] for each in results),
        "ranking_ms": min(each["ranking_ms"] for each in results),
    }


def rows_per_second(step: Callable[[], object]) -> float:
    def one_step() -> int:
        step()
        return 1

    return rows_per_second_in_calls(one_step, warm_up=5)


def rows_per_second_in_calls(call: Callable[[], int], warm_up: int) -> float:
    """Each call says how many steps it took."""
    for _ in range(warm_up):
        call()
    steps, started = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - started) < _TIMED_SECONDS:
        steps += call()
    return steps * BATCH / elapsed


def median_milliseconds(call: Callable[[], object], repeats: int = 300) -> float:
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        call()
        times.append(time.perf_counter() - started)
    return 1000 * statistics.median(times)
