"""What the benchmarks share: their folder, prepared data, the peers and table output."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import psutil

from pipeline.cli.terminal import result_console
from pipeline.config import Config
from pipeline.records import TRAIN
from pipeline.runners.local import prepared
from serving.threads import THREADS_PER_OP

if TYPE_CHECKING:
    from pipeline.runners.comparison import Bench
    from pipeline.trainer.fit import Fitted
    from pipeline.trainer.stream.training_data import TrainingData


@dataclass(frozen=True)
class Setup:
    folder: Path  # generated logs and work folders, kept between runs
    peers: Path  # the peers' virtual environment
    logs: Sequence[Path]  # configs of real logs

    def peer(self, name: str, *arguments: object, our_threads: bool = False) -> dict[str, float]:
        command = [self.peers / "bin/python", "-m", f"benchmarks.peers.run_{name}", *arguments]
        # The peers get the allocator settings that dinflow trains with.
        malloc = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**31 - 1)}
        environment = dict(os.environ) if our_threads else usual_environment()
        environment |= malloc | {"MALLOC_TOP_PAD_": str(64 << 20)}
        output = subprocess.check_output(list(map(str, command)), env=environment, text=True)
        return json.loads(output.splitlines()[-1])


def usual_environment() -> dict[str, str]:
    """Without the threads that dinflow has set for this process."""
    return {name: value for name, value in os.environ.items() if name != THREADS_PER_OP}


def bench_for(config: Config) -> "Bench":
    with prepared(config, "Transform") as steps:
        from pipeline.runners.comparison import Bench

        return Bench(config, steps)


def untrained(config: Config, data: "TrainingData") -> "Fitted":
    """For timing, where the weights do not matter."""
    from pipeline.trainer.fit import Fitted, new_learner

    state, records = new_learner(config, data).state(), data.item_records[TRAIN]
    return Fitted(state, state, {}, records, data.train.until, [], None)


@dataclass(frozen=True)
class Command:
    seconds: float
    peak_gib: float  # over all its processes
    output: str


def dinflow(*arguments: object, code: Path | None = None) -> Command:
    """Runs the command line as a user does. `code` is the root of another checkout."""
    started, peak = time.perf_counter(), 0
    command = [sys.executable, "-m", "pipeline.cli", *map(str, arguments)]
    process = psutil.Popen(
        command, stdout=subprocess.PIPE, text=True, cwd=code, env=usual_environment()
    )
    while True:
        try:
            output = process.communicate(timeout=0.2)[0]
            break
        except subprocess.TimeoutExpired:
            with suppress(psutil.NoSuchProcess):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(each.memory_info().rss for each in family))
    if process.returncode not in (0, 3):
        raise subprocess.CalledProcessError(process.returncode, command)
    return Command(time.perf_counter() - started, peak / 2**30, output)


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """In Markdown, a row as soon as it is measured."""
    result_console.print(f"\n{title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        result_console.print(f"| {' | '.join(map(str, row))} |")
