"""A week of daily runs, kills in every component, and a full disk."""

import json
import os
import signal
import subprocess

import pytest

from pipeline import api
from pipeline.registry import versions
from pipeline.runners.comparison import Bench
from pipeline.runners.local import prepared
from pipeline.simulator import Shop
from serving.saved_model import LoadedModel
from tests.end_to_end.days import Days
from tests.end_to_end.stopping import stop_a_run
from tests.shops import dinflow

pytestmark = pytest.mark.slow
SMALL = Shop(users=1200, items=300, days=9)
# The progress line before each point, and the seconds after it.
KILLS = [("Loading", 2), ("Loading", 7), ("ClickLogExampleGen", 0.2), ("ClickLogExampleGen", 2)]
KILLS += [("StatisticsGen", 0.01), ("SchemaGen", 0.01), ("ExampleValidator", 0.01)]
KILLS += [("DataGate", 0.5), ("DataGate", 2), ("Transform", 0.5), ("Transform", 2)]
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


def test_seven_days_in_a_row(tmp_path):
    shop = Shop(users=6000, items=3000, categories=30, visits=7, days=15, newcomers=0.3)
    days = Days(tmp_path, shop, model={"kind": "din"}, training={})
    days.arrive(*range(8))
    statuses, config = [], days.config
    for day in range(8, 15):
        days.arrive(day, scrambled=day == 11)
        config = days.excluding(11) if day > 11 else config
        outcome = api.run(config)
        statuses.append((outcome.status, versions.live_version(config).number))
        print(day, outcome.reason)
    assert statuses == [("pushed", n) for n in (1, 2, 3)] + [("rejected", 3)] + [
        ("pushed", n) for n in (4, 5, 6)
    ]

    live = versions.live_version(config)
    test = live.release.data.splits["test"]
    assert test.new_users
    assert test.new_items
    with prepared(config, "Transform") as steps:
        bench = Bench(config, steps)
        cold = bench.trial(config)
    [row], warm = bench.rows({"": cold}, ""), live.manifest
    print(f"cold {row.gauc:.4f} in {cold.training_seconds:.0f} s")
    print(f"warm {outcome.test.gauc:.4f} in {warm.checks[-1].seconds:.0f} s")
    assert warm.start == "warm, from version 5"
    # As the gate judges: GAUC also compares across moments, which no request does.
    assert outcome.test.same_moment_gauc > row.same_moment_gauc - 0.003
    assert outcome.test.logloss < row.logloss + 0.003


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
