"""`dinflow fill`."""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.harness import Setup, dinflow, print_table
from pipeline.simulator import DAY, START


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
