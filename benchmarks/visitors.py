"""A shop whose visitors are shown what the service ranks, and whose clicks go back to it."""

import json
import re
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import polars as pl
import yaml
from scipy.special import expit

from pipeline.simulator import DAY, START

CANDIDATES, SLOTS, CATEGORIES = 200, 10, 8
_CONFIG = {
    "name": "loop",
    "data": {
        "impressions": "before.csv",
        "items": "items.csv",
        "users": "users.csv",
        "columns": {"user": "u", "item": "i", "time": "at", "label": "hit", "position": "slot"},
        "split": {"validation": "1d", "test": "1d"},
        "event_kinds": True,
    },
    "features": {
        "category": {"of": "item"},
        "age": {"of": "user", "type": "number"},
        "page": {"of": "context"},
    },
    "online": {"log": True},
}


@contextmanager
def serving(config_file: Path, *options: object) -> Iterator[tuple[subprocess.Popen, str, str]]:
    """`dinflow serve` on free ports: its process, its gRPC target and its URL."""
    command = [sys.executable, "-m", "pipeline.cli", "serve", config_file, *options]
    command += ["--port=0", "--http-port=0"]
    with subprocess.Popen(list(map(str, command)), stderr=subprocess.PIPE, text=True) as process:
        said = ""
        try:
            assert process.stderr
            for line in process.stderr:
                said += line
                if started := re.search(r"Serving \S+ at (\S+) and (\S+)", line):
                    threading.Thread(target=process.stderr.read, daemon=True).start()
                    yield process, started[1], started[2]
                    return
            raise RuntimeError(said)
        finally:
            process.terminate()


class Visitors:
    """Each has a favourite category. A click needs a look, which is rarer further down."""

    def __init__(self, folder: Path, users: int, daily_visits: int, **sections: Any) -> None:
        self.folder, self.config_file = folder, folder / "loop.yaml"
        self._random, self._users, self._visits = np.random.default_rng(0), users, daily_visits
        self._appeal = self._random.normal(0, 0.5, 2 * CANDIDATES)
        self._favourite = self._random.integers(CATEGORIES, size=users)
        folder.mkdir(parents=True, exist_ok=True)
        items, everyone = np.arange(len(self._appeal)), np.arange(users)
        pl.DataFrame({"i": items, "category": items % CATEGORIES}).write_csv(folder / "items.csv")
        people = {"u": list(map(self.name, everyone)), "age": 20 + self._favourite}
        pl.DataFrame(people).write_csv(folder / "users.csv")
        self.config_file.write_text(yaml.safe_dump(_CONFIG | sections, sort_keys=False))

    @staticmethod
    def name(user: int) -> str:
        return f"customer-{user:05d}"

    def write_days_before(self, days: int) -> None:
        """Under an older ranker, which knows appeal and taste a little."""
        pages = []
        for user, time, page, items in (v for day in range(days) for v in self._day(day)):
            order = np.argsort(-self._logit(user, items) + self._random.normal(0, 1, CANDIDATES))
            shown = items[order[:SLOTS]]
            rows = {"u": self.name(user), "i": shown, "at": time, "slot": np.arange(SLOTS) + 1}
            pages.append(
                pl.DataFrame(rows | {"page": page, "hit": self._clicks(user, page, shown)})
            )
        pl.concat(pages).write_csv(self.folder / "before.csv")

    def spend(self, day: int, url: str) -> pl.DataFrame:
        """A day on the service. Gives what was shown."""
        impressions = []
        with httpx.Client(base_url=url, timeout=30) as http:
            for user, time, page, items in self._day(day):
                asked = {"user": self.name(user), "time": time, "page": page}
                reply = post(http, "/v1/rank", asked | {"candidates": items.tolist()})
                ranked = np.array([int(each["item"]) for each in reply["ranking"]])
                order = np.argsort(np.arange(CANDIDATES) + self._random.normal(0, 8, CANDIDATES))
                shown, of_request = (
                    ranked[order[:SLOTS]],
                    {"user": asked["user"], "request": reply["request"]},
                )
                events = []
                for slot, (item, hit) in enumerate(
                    zip(shown.tolist(), self._clicks(user, page, shown), strict=True), 1
                ):
                    events.append(
                        of_request
                        | {"item": item, "time": time + 50, "kind": "shown", "position": slot}
                    )
                    events += [of_request | {"item": item, "time": time + 100 * slot}] * int(hit)
                    impressions.append(
                        of_request | {"version": reply["version"], "clicked": bool(hit)}
                    )
                if post(http, "/v1/events", events)["unlogged"]:
                    raise RuntimeError("The service did not log what was shown.")
        return pl.DataFrame(impressions)

    def _day(self, day: int) -> Iterator[tuple[int, int, str, np.ndarray]]:
        """Visits are at least two seconds apart."""
        ticks = np.sort(self._random.choice(DAY // 2001, self._visits, replace=False))
        for tick in ticks.tolist():
            items = self._random.choice(len(self._appeal), CANDIDATES, replace=False)
            user, page = int(self._random.integers(self._users)), ("home", "cart")[tick % 2]
            yield user, START + day * DAY + 2001 * tick, page, items

    def _logit(self, user: int, items: np.ndarray) -> np.ndarray:
        return self._appeal[items] + 1.5 * (items % CATEGORIES == self._favourite[user]) - 2

    def _clicks(self, user: int, page: str, shown: np.ndarray) -> np.ndarray:
        chance = expit(self._logit(user, shown) - 0.5 * (page == "cart"))
        return self._random.random(SLOTS) < chance / np.arange(1, SLOTS + 1) ** 0.5


def post(http: httpx.Client, route: str, body: object) -> Any:
    reply = http.post(route, content=json.dumps(body))
    if reply.status_code != 200:
        raise RuntimeError(f"{reply.status_code}: {reply.text}")
    return reply.json()
