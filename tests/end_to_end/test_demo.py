"""The demo, and every command that follows it, as subprocesses."""

import json
import re
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import tensorflow_model_analysis as tfma
from sklearn.metrics import log_loss, roc_auc_score

from serving.client import RankingClient
from serving.request import RankingRequest
from serving.server import EmbeddedServer
from tests.shops import dinflow, sklearn_gauc

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cwd") / "dinflow-demo"
    return folder, dinflow("demo", "--folder", folder)


@pytest.fixture(scope="module")
def rerun(demo):
    return json.loads(dinflow("run", demo[0] / "shop.yaml", "--json").stdout)


@pytest.fixture(scope="module")
def scores(demo):
    dinflow("score", demo[0] / "shop.yaml", "--split", "test", "-o", demo[0] / "scores.csv")
    return pl.read_csv(demo[0] / "scores.csv")


def test_it_pushes_a_dsin_that_ranks_the_browsed_category_first(demo):
    output = demo[1].stdout
    assert float(re.search(r"Pushed version 1\. Test GAUC ([\d.]+)", output)[1]) > 0.68
    browsed = re.search(r"the category of (\w+) and (\w+)", output).groups()
    assert set(re.findall(r"^ +[12] +(\w+) +0\.\d+", output, re.MULTILINE)) == set(browsed)
    [version] = json.loads(dinflow("versions", demo[0] / "shop.yaml", "--json").stdout)["versions"]
    assert (version["state"], version["config"]["model"]["kind"]) == ("live", "dsin")


def test_progress_names_each_component_and_holds_no_framework_noise(demo):
    lines = [line for line in demo[1].stderr.splitlines()[2:] if not line.startswith("  epoch")]
    components = [re.fullmatch(r"(\w+) +[\d.]+ s", line)[1] for line in lines]
    assert " ".join(components) == (
        "ClickLogExampleGen StatisticsGen SchemaGen ExampleValidator DataGate Transform Trainer "
        "Evaluator ServingCheck Pusher Report"
    )


def test_a_second_run_is_unchanged(demo, rerun):
    assert (rerun["status"], rerun["version"], rerun["seconds"]) == ("unchanged", 1, {})
    assert rerun["model_dir"] == str(demo[0] / "runs/serving/shop/1")
    assert "<html" in Path(rerun["report"]).read_text()


def test_check_counts_the_log(demo):
    log = pl.read_csv(demo[0] / "impressions.csv")
    assert json.loads(dinflow("check", demo[0] / "shop.yaml", "--json").stdout) == {
        "impressions": len(log),
        "clicks": log["clicked"].sum(),
        "users": log["user_id"].n_unique(),
        "items": log["item_id"].n_unique(),
        "first_time": log["timestamp"].min(),
        "last_time": log["timestamp"].max(),
        "skipped_rows": 0,
    }


def test_tfmas_metrics_equal_scikit_learns_on_the_score_file(rerun, scores):
    assert scores.columns == ["user", "item", "time", "label", "score"]
    expected = {
        "impressions": len(scores),
        "gauc": sklearn_gauc(scores),
        "auc": roc_auc_score(scores["label"], scores["score"]),
        "logloss": log_loss(scores["label"], scores["score"]),
        "calibration": scores["score"].mean() / scores["label"].mean(),
    }
    assert {name: rerun["test"][name] for name in expected} == pytest.approx(expected, abs=1e-6)


def test_it_leaves_tfma_results_and_tensorboard_logs(demo, rerun):
    artifacts = demo[0] / "runs/pipelines/shop/artifacts"
    [evaluation] = artifacts.glob("Evaluator/evaluation/*")
    overall = tfma.load_eval_result(str(evaluation), model_name="candidate").get_metrics_for_slice()
    assert overall["gauc"]["doubleValue"] == rerun["test"]["gauc"]
    [events] = artifacts.glob("Trainer/model_run/*/events.out.tfevents.*")
    assert b"train_loss" in events.read_bytes()


def test_test_impressions_replayed_over_grpc_score_as_offline(demo, scores):
    log = pl.read_csv(demo[0] / "impressions.csv").rename({"item_id": "item", "timestamp": "time"})
    log = log.join(pl.read_csv(demo[0] / "users.csv"), on="user_id").rename({"user_id": "user"})
    # Whole histories, later clicks included, in no order: the graph makes the cut.
    clicks = log.filter(clicked=1).sample(fraction=1, shuffle=True, seed=0)
    replayed = scores.join(log, on=["user", "item", "time"]).sample(400, seed=0)
    with (
        EmbeddedServer("shop", demo[0] / "runs/serving/shop") as server,
        RankingClient(server.target, "shop") as client,
    ):
        online = [
            client.rank(
                RankingRequest(
                    **{key: row[key] for key in ("user", "time", "segment", "page")},
                    history=clicks.filter(user=row["user"]).select("item", "time").to_dicts(),
                    candidates=[row["item"]],
                )
            )
            .ranking[0]
            .score
            for row in replayed.to_dicts()
        ]
    np.testing.assert_allclose(online, replayed["score"], atol=1e-5, rtol=0)


def test_serve_and_query_with_explain(demo):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [
        sys.executable,
        "-m",
        "pipeline.cli",
        "serve",
        demo[0] / "shop.yaml",
        "--port",
        str(port),
    ]
    query = ["query", demo[0] / "request.json", "--model", "shop", "--target", f"127.0.0.1:{port}"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert any(str(port) in line for line in server.stderr)
            answer = json.loads(dinflow(*query, "--explain", "--json").stdout)
        finally:
            server.terminate()
    history = json.loads((demo[0] / "request.json").read_text())["history"]
    assert answer["ranking"][0]["attention"][0]["events"][-1] == history[-1]


def test_the_python_example_runs(demo):
    [code] = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=demo[0].parent, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "unchanged 1 0." in done.stdout
    assert "Published " in done.stdout


def test_the_demo_keeps_out_of_a_folder_with_other_files(tmp_path):
    (tmp_path / "items.csv").write_text("mine")
    assert "holds other files" in dinflow("demo", "--folder", tmp_path, status=2).stderr
    assert (tmp_path / "items.csv").read_text() == "mine"
