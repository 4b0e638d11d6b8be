"""A week of daily runs, kills in every component, and a full disk."""

import json
import os
import signal
import subprocess

import numpy as np
import polars as pl
import pytest

from pipeline import api
from pipeline.evaluation.metrics import UserSums
from pipeline.evaluation.requests import Caller
from pipeline.evaluation.scoring import score_split
from pipeline.records import TEST, content_key
from pipeline.registry import versions
from pipeline.runners.comparison import Bench
from pipeline.runners.local import prepared
from pipeline.simulator import DAY, START, Shop
from serving.saved_model import LoadedModel
from tests.end_to_end.days import Days
from tests.end_to_end.stopping import stop_a_run
from tests.shops import dinflow

pytestmark = pytest.mark.slow
SMALL = Shop(users=1200, items=300, days=9)
# The progress line before each point, and the seconds after it.
KILLS = [("Loading", 2), ("Loading", 7), ("ClickLogExampleGen", 0.2), ("ClickLogExampleGen", 0.4)]
KILLS += [("StatisticsGen", 0.01), ("SchemaGen", 0.01), ("ExampleValidator", 0.01)]
KILLS += [("DataGate", 0.5), ("DataGate", 0.8), ("Transform", 0.5), ("Transform", 2)]
KILLS += [("  epoch", 0), ("  epoch 2:", 0.7), ("Trainer", 0.5), ("Trainer", 2)]
KILLS += [("Evaluator", 0.3), ("ServingCheck", 0.01), ("ServingCheck", "copying"), ("Pusher", 0.2)]


def whole_versions(config):
    """Everything in the serving folder is a version that loads and answers."""
    names = sorted(path.name for path in config.serving_dir.iterdir())
    for name in names:
        with LoadedModel(config.serving_dir / name) as model:
            assert model.warm_up()
    assert all(version.release for version in versions.all_versions(config))
    return names


def assert_as_good_as_cold(config):
    """Within 0.002 and three standard errors, paired by user."""
    warm = versions.live_version(config)
    with prepared(config, "Transform") as steps, LoadedModel(warm.folder) as model:
        bench = Bench(config, steps)
        scores = [score_split(Caller(model, config, config), bench.examples_dir, TEST)]
        scores.append(bench.trial(config).scored)
    ours, cold = (UserSums.of(each, False) for each in scores)
    for fall in (ours.logloss.minus(cold.logloss), cold.ranking.minus(ours.ranking)):
        print(f"{fall.value:+.4f}, with a standard error of {fall.error:.4f}")
        assert fall.value < 0.002 + 3 * fall.error < 0.02


def test_seven_days_in_a_row(tmp_path):
    shop = Shop(users=3000, items=1500, visits=9, days=21, newcomers=0.3)
    days = Days(tmp_path, shop, model={"kind": "din"}, training={})
    days.arrive(*range(14))
    fates, config = [], days.config
    for day in range(14, 21):
        days.arrive(day, scrambled=day == 17)
        config = days.excluding(17) if day > 17 else config
        outcome, live = api.run(config), versions.live_version(config)
        fates.append(f"{outcome.status} {live.number} {live.manifest.start[:4]}")
        print(day, outcome.reason)
    assert fates == [
        *("pushed 1 cold", "pushed 2 warm", "pushed 3 warm", "rejected 3 warm"),
        *("pushed 4 warm", "pushed 5 cold", "pushed 6 warm"),
    ]
    test = live.release.data.splits["test"]
    assert test.new_users
    assert test.new_items
    assert_as_good_as_cold(config)


def test_late_rows_are_learned_and_a_new_item_keeps_the_weights(tmp_path):
    days = Days(tmp_path, Shop(users=2500, items=300, days=12), training={})
    is_late = ((pl.col("timestamp") - START) // DAY == 5) & pl.col("user_id").str.ends_with("1")
    late, days.log = days.log.filter(is_late), days.log.filter(~is_late)
    days.arrive(*range(12))

    def run():
        assert api.run(days.config).status == "pushed"
        live = versions.live_version(days.config)
        with np.load(live.folder / "assets.extra/training_state.npz") as state:
            return live.manifest.start, state["steps"].item()

    _, steps = run()
    late.write_csv(tmp_path / "logs/late.csv")
    start, more_steps = run()
    assert (start, steps < more_steps < 1.1 * steps) == ("warm, from version 1", True)

    with open(tmp_path / "items.csv", "a") as items:
        items.write("brand new,c3,t1|t2,9.5\n")
    assert run() == ("warm, from version 2", more_steps)
    catalog = versions.live_version(days.config).folder / "assets/item.keys"
    assert str(content_key("brand new")) in catalog.read_text().split()


def test_kills_in_every_component(tmp_path):
    days = Days(tmp_path, SMALL, gate={"tolerance": 0.1})
    days.arrive(*range(7))
    api.run(days.config)
    days.arrive(7)
    staging = days.config.serving_dir.with_name(".shop.incoming")
    for after, wait in KILLS:
        status, _ = stop_a_run(days.file, after, staging if wait == "copying" else wait)
        assert status == -signal.SIGKILL
        assert whole_versions(days.config) == (["1", "2"] if after == "Pusher" else ["1"])
    days.arrive(8)
    assert json.loads(dinflow("run", days.file, "--json").stdout)["version"] == 3


@pytest.mark.skipif(os.geteuid() != 0, reason="mounting a small disk needs root")
def test_a_full_disk(tmp_path):
    days = Days(tmp_path, SMALL, gate={"tolerance": 0.1})
    disk = tmp_path / "runs"
    disk.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=40m", "tmpfs", disk], check=True)
    try:
        days.arrive(*range(7))
        dinflow("run", days.file)
        days.arrive(7)
        for room in (100_000, 2_500_000):
            space = os.statvfs(disk)
            (disk / "other").write_bytes(bytes(space.f_bavail * space.f_bsize - room))
            message = dinflow("run", days.file, status=1).stderr
            assert "Traceback" not in message
            assert "disk is full" in message
            assert whole_versions(days.config) == ["1"]
            (disk / "other").unlink()
        dinflow("run", days.file)
        assert whole_versions(days.config) == ["1", "2"]
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)
