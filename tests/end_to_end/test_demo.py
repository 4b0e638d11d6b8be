"""The demo, and every command that follows it, as subprocesses."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import tensorflow_model_analysis as tfma
import typer
from sklearn.metrics import log_loss, roc_auc_score

from benchmarks.visitors import serving
from pipeline.cli.app import app
from serving.client import RankingClient
from serving.request import RankingRequest
from serving.server import EmbeddedServer
from tests.manual import ROOT, blocks, commands
from tests.shops import dinflow, sklearn_gauc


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
    assert (
        float(re.search(r"Pushed version 1\. Test same.*\nTest: .*? GAUC ([\d.]+)", output)[1])
        > 0.68
    )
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


@pytest.mark.slow
def test_same_moment_gauc_equals_one_from_grpc_requests(demo, rerun, scores):
    log = pl.read_csv(demo[0] / "impressions.csv").rename({"item_id": "item", "timestamp": "time"})
    log = log.join(pl.read_csv(demo[0] / "users.csv"), on="user_id").rename({"user_id": "user"})
    shares, weights = {0: [], 1: []}, {0: [], 1: []}
    with (
        EmbeddedServer("shop", demo[0] / "runs/serving/shop") as server,
        RankingClient(server.target, "shop") as client,
    ):
        for own in log.sort("time").partition_by("user"):
            history = own.filter(clicked=1).select("item", "time").to_dicts()
            rows = own.filter(pl.col("time") >= scores["time"].min()).to_dicts()
            right = {0: [], 1: []}
            for place, first in enumerate(rows):
                others = [
                    r for r in rows[place + 1 : place + 9] if r["clicked"] != first["clicked"]
                ]
                if not others:
                    continue
                asked = {key: first[key] for key in ("user", "time", "segment")}
                # A reply names only items, so the same item on two pages needs two requests.
                score = {}
                for page in {row["page"] for row in (first, *others)}:
                    items = sorted({row["item"] for row in (first, *others)})
                    request = RankingRequest(**asked, history=history, page=page, candidates=items)
                    score |= {(e.item, page): e.score for e in client.rank(request).ranking}
                for other in others:
                    lead = score[first["item"], first["page"]] - score[other["item"], other["page"]]
                    lead *= 2 * first["clicked"] - 1
                    # Rounding depends on a request's shape, so a tie can fall either way.
                    right[first["clicked"]].append([lead > 1e-6, lead > -1e-6])
            for label, pairs in right.items():
                if pairs:
                    shares[label].append(np.mean(pairs, axis=0))
                    weights[label].append(len(rows))
    low, high = np.mean([np.average(shares[n], 0, weights[n]) for n in (0, 1)], axis=0)
    assert low <= rerun["test"]["same_moment_gauc"] <= high
    assert rerun["test"]["same_moment_gauc"] == pytest.approx((low + high) / 2, abs=2e-4)


@pytest.fixture(scope="module")
def ports(demo):
    """Of `dinflow serve`, in place of the manual's."""
    with serving(demo[0] / "shop.yaml") as (_, target, url):
        yield {"8500": target.rpartition(":")[2], "8501": url.rpartition(":")[2]}


@pytest.fixture(scope="module")
def port(ports):
    return ports["8500"]


@pytest.mark.parametrize(("program", "count"), [("curl", 5), ("grpcurl", 2)])
def test_stock_tools_make_the_manuals_calls_and_the_demos(demo, ports, program, count):
    if not shutil.which(program):
        pytest.skip(f"{program} is not on PATH")
    script = "".join(
        block for page in ("service", "serving") for block in blocks(f"docs/{page}.md", "sh")
    )
    lines = re.findall(rf"^(?:Or: +)?({program} .*)", demo[1].stdout + script, re.MULTILINE)
    lines = [re.sub(r"(?<=localhost:)850[01]", lambda port: ports[port[0]], each) for each in lines]
    replies = [json.loads(subprocess.check_output(shlex.split(line))) for line in lines]
    assert len(replies) == count
    assert not [reply for reply in replies if "error" in reply]
    if program == "grpcurl":
        assert replies[0] == {"status": "SERVING"}
    else:
        printed = re.findall(r"^ +\d +(\w+) +(0\.\d+)", demo[1].stdout, re.MULTILINE)
        assert [(each["item"], f"{each['score']:.4f}") for each in replies[0]["ranking"]] == printed


def test_the_demos_last_hint_explains_a_ranking(demo, port):
    hint = re.search(r"Then: dinflow (.*)", demo[1].stdout)[1].split()
    typer.main.get_command(app).commands["query"].make_context("query", hint[1:])
    answer = json.loads(dinflow(*hint, "--json", "--target", f"127.0.0.1:{port}").stdout)
    history = json.loads((demo[0] / "request.json").read_text())["history"]
    assert answer["ranking"][0]["attention"][0]["events"][-1] == history[-1]


def test_the_manuals_quick_commands_run(demo, port, monkeypatch):
    monkeypatch.chdir(demo[0].parent)
    Path("logs").mkdir()
    for name, copy in {"items": "items", "impressions": "clicks"}.items():
        shutil.copy(demo[0] / f"{name}.csv", f"{copy}.csv")
    shutil.copy("clicks.csv", "logs")
    done = set()
    for page in ("README.md", "docs/your-log.md", "docs/serving.md", "docs/operation.md"):
        Path("dinflow.yaml").unlink(missing_ok=True)
        for words in commands(page):
            if words[0] not in ("run", "serve", "score"):  # each has a slower test of its own
                dinflow(*(word.replace("8500", port) for word in words))
                done.add(words[0])
    assert done == {"init", "check", "query", "versions"}


def test_the_serving_examples_run(port, capsys):
    page = ROOT / "docs/serving.md"
    for code in blocks(page, "python"):
        exec(code.replace("8500", port), {})
    by_client, by_stub = (
        re.findall(r"0\.\d{3}", line) for line in capsys.readouterr().out.splitlines()
    )
    assert sorted(by_client) == sorted(by_stub) != []
    [request] = blocks(page, "json")
    with RankingClient(f"127.0.0.1:{port}", "shop") as client:
        assert len(client.rank(RankingRequest.parse(json.loads(request))).ranking) == 3


def test_a_model_that_is_worse_than_the_live_one_is_rejected(demo):
    pooled = demo[0] / "pooled.yaml"
    pooled.write_text((demo[0] / "shop.yaml").read_text().replace("dsin", "base, paper: true"))
    done = dinflow("run", pooled, "--json", "--accept-changes", status=3)
    reason = json.loads(done.stdout)["reason"]
    assert reason.startswith("The candidate is worse than live version 1: log loss +")
    assert "worse than live version 1" in done.stderr
    assert [path.name for path in demo[0].glob("runs/serving/shop/*")] == ["1"]


@pytest.mark.slow
def test_the_python_example_runs(demo):
    [code] = blocks(ROOT / "docs/python.md", "python")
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
