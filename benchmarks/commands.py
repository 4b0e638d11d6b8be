"""The commands, in the order in which an operator meets them, on a small shop and a large one."""

import json
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from benchmarks.harness import Setup, dinflow, print_table
from benchmarks.visitors import CANDIDATES, SLOTS, Visitors, serving
from pipeline.simulator import DAY, START

_DAYS = 14
_SHOPS = ((2000, 350), (50_000, 7000))  # users, and visits a day
_RANKED_USERS = 2000
Timings = Iterator[tuple[str, float]]


def commands(setup: Setup) -> None:
    columns = []
    for users, visits in _SHOPS:
        shutil.rmtree(folder := setup.folder / f"commands-{users}", ignore_errors=True)
        # The second version must pass, whatever its luck.
        lenient = {"tolerance": 0.2, "logloss_tolerance": 0.2}
        visitors = Visitors(folder, users, visits, gate=lenient, training={"epochs": 1})
        visitors.write_days_before(_DAYS)
        stages = (_first_day, _on_the_service, _housekeeping)
        columns.append({name: seconds for stage in stages for name, seconds in stage(visitors)})
    header = ["Command", *(f"{_DAYS * visits * SLOTS:,} impressions" for _, visits in _SHOPS)]
    rows = ([name, *(f"{each[name]:.1f}" for each in columns)] for name in columns[0])
    print_table("Commands, s, with one epoch", header, rows)


def _timed(command: str, *arguments: object) -> tuple[str, float]:
    return command, dinflow(*command.split(), *arguments).seconds


def _first_day(visitors: Visitors) -> Timings:
    folder, config = visitors.folder, visitors.config_file
    roles = ["--user-column=u", "--item-column=i", "--time-column=at", "--label-column=hit"]
    yield _timed("init", folder / "before.csv", *roles, "-o", folder / "proposed.yaml")
    yield _timed("check", config)
    yield _timed("run", config)
    yield "run, unchanged", dinflow("run", config).seconds
    yield _timed("score", config, "-o", folder / "scores.csv")
    yield _timed("compare", config)
    yield _timed("fill", config)


def _on_the_service(visitors: Visitors) -> Timings:
    """A day under the first version, and a day with the second on trial."""
    config, started = visitors.config_file, time.perf_counter()
    with serving(config) as (_, target, url):
        yield "serve, until it answers", time.perf_counter() - started
        yield _timed("query", _write_request(visitors), "--model=loop", "--target", target)
        visitors.spend(_DAYS, url)
    yield "run, a day later", dinflow("run", config, "--stage", "--accept-changes").seconds
    with serving(config, "--try=2", "--share=0.5") as (_, _, url):
        visitors.spend(_DAYS + 1, url)
    yield _timed("arms", config)
    yield _timed("replay", config)


def _write_request(visitors: Visitors) -> Path:
    request = {"user": visitors.name(0), "time": START + _DAYS * DAY, "history": []}
    request |= {"candidates": list(range(CANDIDATES)), "age": 20, "page": "home"}
    file = visitors.folder / "request.json"
    file.write_text(json.dumps(request))
    return file


def _housekeeping(visitors: Visitors) -> Timings:
    folder, config = visitors.folder, visitors.config_file
    readers = list(map(visitors.name, range(_RANKED_USERS)))
    pl.DataFrame({"u": readers, "page": "home"}).write_csv(folder / "readers.csv")
    files = ["--users", folder / "readers.csv", "--candidates", folder / "items.csv"]
    yield _timed("rank", config, *files, "-o", folder / "best.csv")
    yield _timed("versions", config)
    yield _timed("promote", config, 2)
    yield _timed("rollback", config)
    yield _timed("kubeflow compile", config, "--image=dinflow", "-o", folder / "spec.yaml")
    yield _timed("forget", config, readers[0])
