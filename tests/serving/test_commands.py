"""`dinflow query` and `dinflow serve`, as subprocesses."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager

import psutil
import pytest

from serving.addresses import listen
from serving.client import RankingClient
from serving.model_server import BINARY
from serving.request import RankingRequest
from tests.serving.servers import NAME, push
from tests.serving.stand_in import featured_request, plain_request

DINFLOW = [sys.executable, "-m", "pipeline.cli"]
CONFIG = """
name: shop
data: {impressions: log.csv, columns: {user: u, item: i, time: t, label: y}}
"""
# Stands in for the real server: it sends its flags to each connection on its Unix socket.
FAKE_SERVER = f"""#!{sys.executable}
import contextlib, json, socket, sys
flags = dict(flag.split("=", 1) for flag in sys.argv[1:])
listener = socket.create_server(flags["--grpc_socket_path"], family=socket.AF_UNIX)
listener.settimeout(60)
while True:
    with listener.accept()[0] as connection, contextlib.suppress(OSError):
        connection.sendall(json.dumps(flags).encode())
"""


def dinflow(*arguments, **options):
    command = [*DINFLOW, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **options)


@pytest.fixture
def query(tmp_path, featured_target):
    def run(tree, *options, target=featured_target, model=NAME):
        path = tmp_path / "request.json"
        path.write_text(json.dumps(tree))
        return dinflow("query", path, "--model", model, "--target", target, *options)

    return run


def test_query_prints_one_object(query):
    result = query(featured_request(), "--json")
    assert (result.returncode, result.stderr) == (0, "")
    ranking = [{"item": i, "score": pytest.approx(s)} for i, s in [("bb", 0.62), ("a", 0.51)]]
    assert json.loads(result.stdout) == {"version": 3, "ranking": ranking}


def test_query_explains_in_json(query):
    reply = json.loads(query(featured_request(), "--json", "--explain").stdout)
    (group,) = reply["ranking"][0]["attention"]
    assert group == {
        "events": featured_request()["history"],
        "weight": pytest.approx(1.37),
        "evolved_weight": pytest.approx(0.4),
    }


def test_ids_stay_text_in_the_terminal(query):
    ids = ["[bold]x[/bold]", "[/]", ":smile:", "商品", "\x1b[2Ja\nb"]
    history = [{"item": item, "kind": "view", "time": 1767225000000} for item in ids[:2]]
    output = query(featured_request(candidates=ids, history=history), "--explain").stdout
    for shown in [*ids[:4], r"\x1b[2Ja\nb"]:
        assert f"Attention for {shown}" in output
        assert re.search(rf"\d +{re.escape(shown)} +0\.\d{{4}}", output)
    assert "2025-12-31 23:50  [bold]x[/bold]/view, [/]/view" in output
    assert "\x1b[2J" not in output


def test_query_failures_have_a_status_and_no_traceback(query, dead_target):
    good = featured_request()
    for result, status, message in [
        (query(featured_request(gendre="f")), 2, "Did you mean gender?"),
        (query(good, "--version", "2"), 2, "not serving version 2"),
        (query(good, "--tls-key", "key.pem"), 2, "go together"),
        (query(good, target=f"http://{dead_target}"), 2, "must be HOST:PORT"),
        (query(good, target=dead_target), 1, "is unavailable"),
    ]:
        assert (result.returncode, result.stdout) == (status, "")
        assert message in " ".join(result.stderr.split())
        assert "Traceback" not in result.stderr


def test_the_client_loads_without_tensorflow_and_leaves_it_importable():
    script = """
import sys
from serving.protos_only import protos_only
with protos_only():
    import serving.client
assert not [name for name in sys.modules if name.split(".")[0] in ("tensorflow", "keras")]
import tensorflow as tf
request = serving.client.PredictRequest()
request.inputs["x"].CopyFrom(tf.make_tensor_proto([3]))
print(tf.make_ndarray(request.inputs["x"]))
"""
    assert subprocess.check_output([sys.executable, "-c", script], timeout=120) == b"[3]\n"


@pytest.fixture
def config(tmp_path, plain_model):
    (tmp_path / "shop.yaml").write_text(CONFIG)
    push(plain_model, tmp_path / "runs/serving/shop", 1)
    return tmp_path / "shop.yaml"


def path_with(folder, server=None):
    """An environment whose PATH holds `server` as the real server, or none."""
    if server:
        (folder / BINARY).write_text(server)
        (folder / BINARY).chmod(0o755)
    return os.environ | {"PATH": str(folder), "COLUMNS": "200"}


@contextmanager
def serve(config, environment):
    command = [*DINFLOW, "serve", config, "--port", "0"]
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as process:
        watchdog = threading.Timer(120, process.kill)
        watchdog.start()
        try:
            started, announced = process.stderr.readline(), process.stderr.readline()
            assert "Starting" in started
            yield process, re.search(r"127\.0\.0\.1:\d+", announced)[0]
        finally:
            watchdog.cancel()
            process.terminate()


def test_serve_answers_quietly_until_it_is_stopped(config):
    with serve(config, path_with(config.parent)) as (process, target):
        with RankingClient(target, NAME) as client:
            assert client.rank(RankingRequest.parse(plain_request())).version == 1
        process.terminate()
        assert process.wait(30) == 0
        assert process.stderr.read() == ""
    assert (config.parent / "runs/pipelines/shop/logs/serve.log").exists()


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_serve_keeps_the_real_server_on_loopback_and_stops_it(config, stop):
    with serve(config, path_with(config.parent, FAKE_SERVER)) as (process, target):
        (child,) = psutil.Process(process.pid).children()
        with socket.create_connection(target.split(":"), timeout=30) as connection:
            flags = json.load(connection.makefile())
        process.send_signal(stop)
        assert process.wait(30) == 0
    assert not child.is_running()
    assert (flags["--port"], flags["--model_name"]) == ("0", NAME)
    assert flags["--model_base_path"] == str(config.parent / "runs/serving/shop")


def test_serve_reports_a_real_server_that_ends(config):
    environment = path_with(config.parent, "#!/bin/sh\necho no good\nexit 9\n")
    result = dinflow("serve", config, "--port", 0, env=environment)
    assert result.returncode == 1
    assert "ended with status 9" in result.stderr
    assert "no good" in (config.parent / "runs/pipelines/shop/logs/serve.log").read_text()


def test_serve_needs_a_free_port_and_a_version(config):
    environment = path_with(config.parent)
    with listen("127.0.0.1", 0) as taken:
        result = dinflow("serve", config, "--port", taken.getsockname()[1], env=environment)
    assert result.returncode == 2
    assert "already in use" in result.stderr
    config.write_text(CONFIG.replace("shop", "other"))
    result = dinflow("serve", config, "--port", 0, env=environment)
    assert result.returncode == 2
    assert "Nothing has been pushed" in result.stderr
