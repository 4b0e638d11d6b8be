"""How many threads work gets."""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

THREADS_PER_OP = "TF_NUM_INTRAOP_THREADS"
_MOST_AT_ONCE = 8
Given = TypeVar("Given")
Result = TypeVar("Result")


def cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def halve_threads_per_op() -> None:
    """A graph's branches run side by side, so ops that each take every core only contend."""
    os.environ.setdefault(THREADS_PER_OP, str(max(cores() // 2, 1)))


def side_by_side(work: Callable[[Given], Result], items: Iterable[Given]) -> Iterator[Result]:
    """`map` in threads. Unlike an executor's, it draws only a few items ahead."""
    count, waiting = min(cores(), _MOST_AT_ONCE), deque[Future[Result]]()
    with ThreadPoolExecutor(count) as threads:
        for item in items:
            waiting.append(threads.submit(work, item))
            if len(waiting) > 2 * count:
                yield waiting.popleft().result()
        yield from (each.result() for each in waiting)
