"""A shop with a week of history and a pushed model, for the benchmarks of the service."""

import shutil
from pathlib import Path

from benchmarks.visitors import Visitors
from pipeline import api
from pipeline.config import Config
from pipeline.online.settings import open_store
from pipeline.simulator import DAY, START

DAYS_BEFORE = 7
NOW = START + DAYS_BEFORE * DAY


def first_model(folder: Path, kind: str) -> tuple[Visitors, Config]:
    shutil.rmtree(folder, ignore_errors=True)
    visitors = Visitors(folder, users=1500, daily_visits=1200, model={"kind": kind})
    visitors.write_days_before(DAYS_BEFORE)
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
