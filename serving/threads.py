"""How many threads work gets."""

import os
import sys

THREADS_PER_OP = "TF_NUM_INTRAOP_THREADS"


def cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def halve_threads_per_op() -> None:
    """A graph's branches run side by side, so ops that each take every core only contend."""
    os.environ.setdefault(THREADS_PER_OP, str(max(cores() // 2, 1)))
