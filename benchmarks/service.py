"""The HTTP service, its store, its closed loop, and `dinflow rank`."""

import json
import shutil
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from benchmarks.harness import Setup, dinflow, print_table
from benchmarks.visitors import CANDIDATES, Visitors, serving
from pipeline import api
from pipeline.config import Config
from pipeline.ingestion.served.journal import ServedLog
from pipeline.online.settings import open_store
from pipeline.registry.versions import find_version
from pipeline.simulator import DAY, START
from serving.encoding import encode
from serving.request import RankingRequest
from serving.saved_model import LoadedModel
from serving.signatures import ModelInputs

_DAYS_BEFORE, _MOST_USERS = 7, 30_000
NOW = START + _DAYS_BEFORE * DAY


class Day(NamedTuple):
    served_by: int
    click_rate: float
    calibration: float  # of what was served, at the logged positions
    status: str  # of that night's run


def week(setup: Setup) -> None:
    folder = setup.folder / "week"
    rows = (
        [v, f"{rate:.4f}", f"{ratio:.3f}", s] for v, rate, ratio, s in week_on_the_service(folder)
    )
    print_table("A week", ["Version", "Click rate", "Calibration", "That night's run"], rows)


def week_on_the_service(folder: Path, kind: str = "dsin") -> Iterator[Day]:
    visitors, config = first_model(folder, kind)
    with serving(visitors.config_file) as (_, _, url):
        for day in range(_DAYS_BEFORE, _DAYS_BEFORE + 7):
            visitors.spend(day, url)
            shown = ServedLog(config).impressions(START // DAY + day)
            clicks, version = shown["label"].count(), shown["version"][-1]
            promised = sum(_promised(config, rows) for rows in shown.partition_by("version"))
            # The data gate would refuse the first day, on which the click rate jumps.
            night = config.changed({"gate.accept_changes": day == _DAYS_BEFORE})
            yield Day(version, clicks / len(shown), promised / clicks, api.run(night).status)


def _promised(config: Config, shown: pl.DataFrame) -> float:
    manifest = find_version(config, shown["version"][0]).manifest
    assert manifest
    assert manifest.slots
    return shown["chance"].to_numpy() @ manifest.slots.at("click", shown["position"].to_numpy())


def first_model(folder: Path, kind: str) -> tuple[Visitors, Config]:
    shutil.rmtree(folder, ignore_errors=True)
    visitors = Visitors(folder, users=1500, daily_visits=1200, model={"kind": kind})
    visitors.write_days_before(_DAYS_BEFORE)
    config = api.load_config(visitors.config_file)
    api.run(config)
    return visitors, config


def typical_request(config: Config, items: int) -> tuple[dict, dict]:
    """For a user with about 50 events: by id alone, and whole."""
    names = list(map(Visitors.name, range(100)))
    profiles = zip(names, open_store(config).read(names), strict=True)
    user, profile = min(profiles, key=lambda each: abs(len(each[1].events) - 50))
    candidates = list(map(str, range(items)))
    asked = {"user": user, "time": NOW, "page": "home", "candidates": candidates}
    return asked, asked | profile.features | {"history": profile.events}


def filling(setup: Setup) -> None:
    """Into SQLite."""

    def rows() -> Iterator[list[str]]:
        for users in (250_000, 1_000_000):
            done = dinflow("fill", _write_brief_users(setup.folder / "filling", users))
            yield [f"{users:,}", f"{done.seconds:.0f}", f"{done.peak_gib:.1f}"]

    print_table("dinflow fill", ["Users", "Seconds", "Peak GiB"], rows())


def _write_brief_users(folder: Path, users: int) -> Path:
    """Each has a feature, and five impressions that are all events."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    random, count = np.random.default_rng(0), 5 * users
    log = {"user": np.arange(count) % users, "item": random.integers(50_000, size=count)}
    log["time"] = START + random.integers(10 * DAY, size=count)
    log["label"] = random.integers(5, size=count) // 4
    pl.DataFrame(log).write_csv(folder / "log.csv")
    pl.DataFrame({"user": np.arange(users), "age": 30}).write_csv(folder / "users.csv")
    data = {"impressions": "log.csv", "users": "users.csv", "event_kinds": True}
    settings = {"name": "brief", "data": data | {"columns": {name: name for name in log}}}
    (folder / "config.yaml").write_text(
        json.dumps(settings | {"features": {"age": {"of": "user"}}})
    )
    return folder / "config.yaml"


def batch(setup: Setup) -> None:
    """The whole command, against the model in process on ready requests of the same users."""
    folder, items = setup.folder / "latency", 2 * CANDIDATES
    config = first_model(folder, "dsin")[1]
    store, names = open_store(config), list(map(Visitors.name, range(_MOST_USERS)))
    dinflow("fill", config.file)
    profiles = store.read(names[:1000])
    for start in range(2000, _MOST_USERS, 1000):  # past the shop's own users, copies of theirs
        store.add(dict(zip(names[start : start + 1000], profiles, strict=True)))
    pl.DataFrame({"i": range(items)}).write_csv(folder / "all.csv")

    with LoadedModel(find_version(config, 1).folder) as model:
        inputs = ModelInputs.from_signatures(model.signatures)
        asked, _ = typical_request(config, items)
        trees = (asked | each.features | {"history": each.events} for each in profiles)
        ready = [encode(RankingRequest.parse(tree), inputs) for tree in trees]
        model.warm_up()
        rates = {}
        for callers in (1, 3):
            started = time.perf_counter()
            with ThreadPoolExecutor(callers) as threads:
                list(threads.map(partial(model.run, "serving_default"), ready))
            rates[callers] = len(ready) * items / (time.perf_counter() - started)

    def rows() -> Iterator[list[str]]:
        for callers, rate in rates.items():
            yield [f"The model in process, threads: {callers}", "", f"{rate:,.0f}", "", ""]
        for users in (_MOST_USERS // 10, _MOST_USERS):
            pl.DataFrame({"u": names[:users], "page": "home"}).write_csv(folder / "who.csv")
            files = ["--users", folder / "who.csv", "--candidates", folder / "all.csv"]
            done = dinflow("rank", config.file, *files, "-o", folder / "best.csv")
            rate = users * items / done.seconds
            figures = [
                f"{done.seconds:.0f}",
                f"{rate:,.0f}",
                ", ".join(f"{rate / each:.0%}" for each in rates.values()),
            ]
            yield [f"{users:,} users", *figures, f"{done.peak_gib:.2f}"]

    print_table("dinflow rank", ["", "Seconds", "Pairs/s", "Share", "Peak GiB"], rows())
