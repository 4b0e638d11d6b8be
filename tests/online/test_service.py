"""The HTTP service, on a model whose scores can be worked out on paper."""

import json
import select
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from math import log
from pathlib import Path

import httpx
import polars as pl
import pytest
import tensorflow as tf
import yaml
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.visitors import post, serving
from pipeline.config import load_config
from pipeline.ingestion.served.journal import ServedLog
from pipeline.online.arms import compare_arms
from pipeline.online.settings import open_store
from serving.client import RankingClient
from serving.request import RankingRequest
from serving.server import EmbeddedServer
from serving.service.app import MAX_QUEUE
from serving.service.settings import MAX_BODY_BYTES
from tests.ingestion.harness import HOUR, START, write_csv
from tests.online.servers import client_of
from tests.serving.servers import push, withdraw
from tests.serving.stand_in import export, plain_inputs
from tests.shops import dinflow

NOW = START + 9 * HOUR
ASKED = {"user": "u", "time": NOW, "candidates": ["a", "bb"], "tab": None}
COLUMNS = {name: name for name in ("user", "item", "time", "label")}
SETTINGS = {
    "name": "shop",
    "data": {"impressions": "log.csv", "columns": COLUMNS},
    "features": {"age": {"of": "user", "type": "number"}, "tab": {"of": "context"}},
}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    features = {"user": {"age": tf.float32}, "context": {"tab": tf.string}}
    return [export(tmp_path_factory.mktemp("model") / "m", bias, **features) for bias in (0, 0.5)]


def write_shop(folder, model, **online):
    """User u is 30, and has clicked bb. So version 1 scores a 0.04, and bb 0.15."""
    rows = [("u", "bb", START, 1, 30, "x"), ("v", "a", START + HOUR, 0, "", "x")]
    write_csv(folder / "log.csv", [*COLUMNS, "age", "tab"], rows)
    (folder / "shop.yaml").write_text(yaml.safe_dump(SETTINGS | {"online": online}))
    config = load_config(folder / "shop.yaml")
    config.serving_dir.mkdir(parents=True)
    push(model, config.serving_dir, 1)
    return config


@pytest.fixture(scope="module")
def http(tmp_path_factory, models):
    config = write_shop(tmp_path_factory.mktemp("shop"), models[0], log=True)
    push(models[1], config.serving_dir, 2)
    withdraw(config.serving_dir, 2)
    with client_of(config, labels={"next": 2}) as client:
        yield client


def scores(http, **changes):
    ranking = post(http, "/v1/rank", ASKED | changes)["ranking"]
    return {each["item"]: round(each["score"], 4) for each in ranking}


def test_the_store_completes_a_request_and_the_caller_has_the_last_word(
    tmp_path, models, store_url
):
    with client_of(write_shop(tmp_path, models[0], store=store_url)) as http:
        assert list(scores(http).items()) == [("bb", 0.15), ("a", 0.04)]
        event = {"user": "u", "item": "a", "time": "2026-01-01T08:00:00Z"}
        for _ in range(2):
            assert post(http, "/v1/events", [event, event])["accepted"] == 2
        assert scores(http) == {"a": 0.14, "bb": 0.15}
        assert scores(http, history=[], age=10) == {"a": 0.02, "bb": 0.03}
        post(http, "/v1/events", [event | {"user": each} for each in (None, "Guest")])
        assert scores(http, user=None) == scores(http, user="Guest") == {"a": 0.01, "bb": 0.02}
        reply = post(http, "/v1/rank", {key: ASKED[key] for key in ("user", "candidates", "tab")})
        assert (reply["version"], reply["history"]) == (1, "store")


def test_another_server_can_do_the_scoring(tmp_path, models):
    config = write_shop(tmp_path, models[1])
    server = EmbeddedServer("shop", config.serving_dir).__enter__()
    with client_of(config, upstream=server.target) as http:
        assert scores(http) == {"a": 0.54, "bb": 0.65}
        assert http.get("/v1/models/shop").json()["model_version_status"][0]["version"] == "1"
        server.__exit__()
        assert http.post("/v1/rank", json=ASKED).status_code == 503


EVENT = {"user": "w", "item": "a", "time": NOW}


@pytest.mark.parametrize(
    ("route", "body", "message"),
    [
        ("rank", ASKED | {"tabs": 1}, "unknown key 'tabs'. Did you mean tab?"),
        ("rank", {"user": "u", "candidates": ["a"]}, "the model needs tab"),
        ("rank", ASKED | {"user": 1.5}, "user is 1.5"),
        ("rank", ASKED | {"candidates": [1] * 20_001}, "send at most 20,000"),
        ("rank", [], "must be an object with a user"),
        (
            "events",
            [EVENT, EVENT | {"time": NOW // 1000}],
            "[1].time is 1767258000: a time is in milli",
        ),
        ("events", [EVENT | {"time": NOW * 2}], "at most a day ahead"),
        ("events", [EVENT | {"kind": "cart"}], "the kinds are shown, click"),
        ("events", [EVENT | {"item": "x" * 4097}], "at most 4,096 bytes"),
        ("events", [EVENT | {"items": 1}], "Did you mean item?"),
        ("events", [EVENT] * 10_001, "send at most 10,000 at once"),
    ],
    ids=range(11),
)
def test_a_bad_body_is_named_and_changes_nothing(http, route, body, message):
    reply = http.post(f"/v1/{route}", json=body)
    assert (reply.status_code, message in reply.json()["error"]) == (400, True), reply.text
    assert scores(http, user="w") == {"a": 0.01, "bb": 0.02}


def test_a_large_body_and_a_full_queue_are_refused(http):
    assert http.post("/v1/rank", content=b" " * (MAX_BODY_BYTES + 1)).status_code == 413
    address = (http.base_url.host, http.base_url.port)
    waiting = [socket.create_connection(address) for _ in range(MAX_QUEUE + 1)]
    for each in waiting:
        each.sendall(b"POST /v1/rank HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n")
    [refused] = select.select(waiting, [], [], 30)[0]
    assert refused.recv(12) == b"HTTP/1.1 429"
    assert http.post("/v1/rank", json=ASKED).status_code == 429
    for each in waiting:
        each.close()
    assert eventually(lambda: http.post("/v1/rank", json=ASKED).status_code == 200)


def eventually(holds):
    return any(holds() or time.sleep(0.05) for _ in range(600))


def test_web_pages_and_other_hosts_need_the_token(http, tmp_path, models, monkeypatch):
    for headers in ({"Origin": "http://other.example"}, {"Host": "other.example"}):
        assert http.post("/v1/events", json=[], headers=headers).status_code == 401
    config = write_shop(tmp_path, models[0])
    refusal = dinflow("serve", config.file, "--host=0.0.0.0", "--port=0", "--http-port=0", status=2)
    assert "needs a token" in refusal.stderr
    monkeypatch.setenv("DINFLOW_TOKEN", "sesame")
    with client_of(config) as guarded:
        routes = ["/v1/models/shop", "/monitoring/prometheus/metrics", "/health"]
        for token, statuses in (("wrong", [401, 401, 200]), ("sesame", [200] * 3)):
            guarded.headers["Authorization"] = f"Bearer {token}"
            assert [guarded.get(route).status_code for route in routes] == statuses
            assert guarded.post("/v1/rank", json=ASKED).status_code == statuses[0]


def test_the_rest_api_has_both_forms_and_versions_by_label(http):
    columns = {n: v.tolist() for n, v in plain_inputs().items()} | {"age": [0], "tab": [["", ""]]}
    row = {name: values[0] for name, values in columns.items()} | {"item": [{"b64": "YQ=="}, "bb"]}
    for path, bias in (("", 0), ("/versions/1", 0), ("/versions/2", 0.5), ("/labels/next", 0.5)):
        url, wanted = f"/v1/models/shop{path}:predict", pytest.approx([bias + 0.01, bias + 0.12])
        assert post(http, url, {"inputs": columns})["outputs"] == [wanted]
        assert post(http, url, {"instances": [row] * 2})["predictions"] == [wanted] * 2
    explained = post(http, url, {"signature_name": "explain", "instances": [row]})
    assert explained["predictions"][0]["history_group"] == [0]
    fine = {"state": "AVAILABLE", "status": {"error_code": "OK", "error_message": ""}}
    assert http.get("/v1/models/shop").json() == {
        "model_version_status": [fine | {"version": v} for v in "21"]
    }
    signatures = http.get("/v1/models/shop/metadata").json()["metadata"]["signature_def"]
    assert signatures["signature_def"]["serving_default"]["inputs"]["age"]["dtype"] == "DT_FLOAT"
    for path, body, status, message in [
        ("shop/versions/3", {"inputs": columns}, 404, "Servable not found"),
        ("shop/labels/x", {"inputs": columns}, 400, "Unrecognized servable version label: x"),
        ("shop", {"inputs": columns | {"time": ["1"]}}, 400, "is not of expected type"),
        ("shop", {"inputs": {}}, 400, "Missing named input"),
        ("shop", {"inputs": {}, "signature_name": "x"}, 400, '"x" not found in signature def'),
    ]:
        reply = http.post(f"/v1/models/{path}:predict", json=body)
        assert (reply.status_code, message in reply.json()["error"]) == (status, True)


def test_metrics_count_grpc_and_http(http):
    def count(name, **labels):
        families = text_string_to_metric_families(http.get("/monitoring/prometheus/metrics").text)
        samples = (sample for family in families for sample in family.samples)
        return sum(
            s.value for s in samples if s.name == name and labels.items() <= s.labels.items()
        )

    def counts():
        predicts = count(":tensorflow:serving:request_count", model_name="shop", status="OK")
        return predicts, count("dinflow_http_seconds_count", route="rank", status="200")

    before = counts()
    scores(http)
    with RankingClient(http.target, "shop") as client:
        client.rank(RankingRequest.parse(ASKED | {"history": [], "age": 1}))
    assert counts() == (before[0] + 2, before[1] + 1)


def test_schemathesis_finds_no_server_error(http, tmp_path):
    command = [
        Path(sys.executable).with_name("schemathesis"),
        "run",
        f"{http.base_url}/openapi.json",
    ]
    command += ["--checks=not_a_server_error,response_schema_conformance", "--seed=1"]
    done = subprocess.run(
        [*command, "--max-examples=40"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout


def test_under_load_no_request_fails_while_versions_and_the_store_change(
    tmp_path, models, store_server
):
    config = write_shop(tmp_path, models[0], store=store_server.url, log=True)
    base, replies, stop = config.serving_dir, [], threading.Event()

    def ask(http):
        while not stop.is_set():
            replies.append(post(http, "/v1/rank", ASKED))

    def comes(**wanted):
        start = len(replies)
        return eventually(lambda: any(wanted.items() <= each.items() for each in replies[start:]))

    with client_of(config) as http, ThreadPoolExecutor() as threads:
        callers = [threads.submit(ask, http) for _ in range(3)]
        try:
            push(models[1], base, 2)
            assert comes(version=2)
            withdraw(base, 2)
            assert comes(version=1)
            (base / "rolled-back-2").rename(base / "2")
            assert comes(version=2)
            store_server.__exit__()
            assert comes(history="unavailable")
            assert http.post("/v1/events", json=[EVENT]).status_code == 503
            store_server.__enter__()
            assert comes(history="store")
        finally:
            stop.set()
        for each in callers:
            each.result()
    best = {(r["version"], r["history"], round(r["ranking"][0]["score"], 4)) for r in replies}
    assert best == {(1, "store", 0.15), (2, "store", 0.65), (2, "unavailable", 0.52)}


def test_no_acknowledged_event_is_lost_to_a_kill(tmp_path, models):
    config, acknowledged = write_shop(tmp_path, models[0], log=True), []

    def send(url, sender):
        with httpx.Client(base_url=url) as http, suppress(httpx.TransportError):
            for number in range(10**6):
                post(http, "/v1/events", [EVENT | {"user": f"{sender}{number}"}])
                acknowledged.append(f"{sender}{number}")

    with serving(config.file) as (process, _, url), ThreadPoolExecutor() as threads:
        senders = [threads.submit(send, url, sender) for sender in "xyz"]
        assert eventually(lambda: len(acknowledged) > 100)
        process.kill()
        for each in senders:
            each.result()
    assert all(profile.events for profile in open_store(config).read(acknowledged))
    journal = ServedLog(config)
    assert set(acknowledged) <= set(journal.events(journal.days[0])["user"])


def visit(http, user, clicked):
    """Only `a` and `bb` are shown."""
    reply = post(http, "/v1/rank", ASKED | {"user": user, "candidates": ["a", "bb", "c"]})
    event = {"user": user, "time": NOW + 5, "request": reply["request"]}
    shown = [event | {"kind": "shown", "item": item} for item in ("a", "bb", "unranked")]
    clicks = [event | {"item": "bb"}] * clicked(reply["version"])
    assert post(http, "/v1/events", shown + clicks)["unlogged"] == [2]
    return reply["version"]


@pytest.fixture
def staged(tmp_path, models):
    config = write_shop(tmp_path, models[0], log=True)
    push(models[1], config.serving_dir, 2)
    (config.serving_dir / "2").rename(config.serving_dir / "staged-2")
    return config


def test_a_trial_takes_a_stable_share_and_the_arms_are_compared(staged):
    with client_of(staged, trial=2, share=0.25) as http:
        arms = [visit(http, f"n{n}", lambda v, n=n: v == 2 or n % 2 == 0) for n in range(200)]
        assert [
            post(http, "/v1/rank", ASKED | {"user": f"n{n}"})["version"] for n in range(200)
        ] == arms
        post(http, "/v1/events", [EVENT | {"time": NOW + HOUR}])  # which closes the windows
    assert 30 < arms.count(2) < 70
    compared = json.loads(dinflow("arms", staged.file, "--json").stdout)
    assert compared["users"] == {"live": arms.count(1), "trial": arms.count(2), "shadow": 0}
    live = pl.Series([0.5 * (n % 2 == 0) for n in range(200) if arms[n] == 1])
    change = {"value": 0.5 - live.mean(), "error": live.std() / len(live) ** 0.5}
    assert compared["rates"]["click"]["change"] == pytest.approx(change)


def test_a_version_in_the_shadow_ranks_for_nobody_and_is_scored_on_the_same_rows(staged):
    with client_of(staged, trial=2) as http:
        assert {visit(http, f"n{n}", lambda _: True) for n in range(5)} == {1}
        post(http, "/v1/events", [EVENT | {"time": NOW + HOUR}])
    loss = compare_arms(staged).shadow["logloss"]
    expected = [-(log(0.99 - bias) + log(0.02 + bias)) / 2 for bias in (0, 0.5)]
    assert [loss.live, loss.trial] == pytest.approx(expected)
