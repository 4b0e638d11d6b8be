"""Ingestion, the Evaluator and `rank` give the same on every Beam runner."""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import polars as pl
import psutil
import pytest
from polars.testing import assert_frame_equal

from pipeline.simulator import Shop, simulate
from tests.kubeflow.runs import assert_same, results, start
from tests.shops import dinflow, write_config

PROCESSES = ["--direct_num_workers=2", "--direct_running_mode=multi_processing"]
FLINK = ["--flink", "2"]
MARK = "DINFLOW_TEST_RUN"
# Python imports this as it starts. The workers share their memory of failures through files.
FAULTS = """
import os, sys
if "pipeline.runners.flink.worker" in sys.orig_argv:
    from tests.faults import break_writes

    def is_first(place):
        try:
            os.mkdir(os.path.join({folder!r}, place))
        except FileExistsError:
            return False
        return True

    break_writes(setattr, is_first, depth=2)
"""


@pytest.fixture(scope="module")
def in_process(tmp_path_factory):
    folder = tmp_path_factory.mktemp("local")
    return results(start(folder), folder)


@pytest.fixture
def family(tmp_path, monkeypatch):
    """Lists the processes that the test has started, and sees that none outlives it."""
    monkeypatch.setenv(MARK, str(tmp_path))

    def members(word=""):
        return [
            each
            for each in psutil.process_iter(["environ", "cmdline"])
            if (each.info["environ"] or {}).get(MARK) == str(tmp_path)
            and word in " ".join(each.info["cmdline"] or [])
        ]

    yield members
    left = psutil.wait_procs(members(), timeout=15)[1]
    for each in left:
        with suppress(psutil.Error):
            each.kill()
    assert not left


def wait_for(condition, run):
    while not (found := condition()):
        assert run.poll() is None
        time.sleep(0.1)
    return found


@pytest.mark.processes
def test_worker_processes(tmp_path, in_process):
    assert_same(results(start(tmp_path, beam_args=PROCESSES), tmp_path), in_process)


@pytest.mark.flink
def test_a_flink_cluster_on_which_a_worker_is_killed(tmp_path, in_process, family):
    run = start(tmp_path, *FLINK)
    wait_for(lambda: any(tmp_path.glob("runs/**/Split-train/*")), run)
    assert len(family("StandaloneSessionClusterEntrypoint")) == 1
    assert len(family("TaskManagerRunner")) == 2
    for worker in family("flink.worker"):
        worker.kill()
    assert_same(results(run, tmp_path), in_process)
    assert (
        "to RESTARTING" in (tmp_path / "runs/pipelines/shop/logs/flink/job-manager.log").read_text()
    )

    files = ["--users", tmp_path / "users.csv", "--candidates", tmp_path / "items.csv"]
    for name, options in {"here.csv": [], "flink.csv": FLINK}.items():
        when = ["--time", "2026-01-16"]
        dinflow("rank", tmp_path / "shop.yaml", *files, *when, "-o", tmp_path / name, *options)
    assert_frame_equal(*(pl.read_csv(tmp_path / name) for name in ("here.csv", "flink.csv")))


@pytest.mark.flink
def test_each_write_fails_once(tmp_path, in_process, family):
    (failures := tmp_path / "failures").mkdir()
    (tmp_path / "sitecustomize.py").write_text(FAULTS.format(folder=str(failures)))
    path = os.pathsep.join([str(tmp_path), str(Path(__file__).parents[2])])
    run = start(tmp_path, *FLINK, env=os.environ | {"PYTHONPATH": path})
    assert_same(results(run, tmp_path), in_process)
    places = " ".join(each.name for each in failures.iterdir())
    for writer in (
        "store_together-",
        "write_records-",
        "_finish-",
        "write_set_aside-",
    ):
        assert writer in places


@pytest.mark.flink
def test_a_killed_run_takes_its_cluster_with_it(tmp_path, family):
    run = start(tmp_path, *FLINK)
    wait_for(lambda: family("flink.worker"), run)
    run.kill()
    run.communicate()


@pytest.mark.flink
def test_a_million_items_on_flinks_default_memory(tmp_path, family):
    simulate(Shop(users=300_000, items=1_000_000, visits=2, visit_length=5.1)).write(tmp_path)
    config = write_config(tmp_path, training={"epochs": 1})
    assert json.loads(dinflow("run", config, "--json", *FLINK).stdout)["status"] == "pushed"
    artifacts = tmp_path / "runs/pipelines/shop/artifacts"
    [summary] = artifacts.glob("ClickLogExampleGen/summary/*/summary.json")
    assert json.loads(summary.read_text())["impressions"] > 3_000_000
    lines = {file.stem: file.read_text().count("\n") for file in artifacts.glob("Tr*m/**/*.keys")}
    assert lines["item"] == 1_000_000
    assert lines["user"] > 250_000


def test_a_command_stops_the_programs_that_beam_has_started(family):
    script = """if True:
        import subprocess
        from pipeline.cli import __main__, app
        app.exit_status = lambda: subprocess.Popen(["sleep", "60"]).poll() or 0
        __main__.main()
    """
    subprocess.run([sys.executable, "-c", script], check=True)
    assert not psutil.wait_procs(family("sleep"), timeout=5)[1]
