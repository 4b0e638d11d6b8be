"""Ctrl-C ends each command quietly. `run` and `serve` are stopped beside their other tests."""

import signal
import socket

import pytest

from tests.end_to_end.stopping import loading, printing, stop


@pytest.mark.parametrize(
    ("arguments", "until"),
    [
        ("versions {config}", loading("pydantic_core")),  # while the commands are being imported
        ("demo --folder {folder}/demo", printing("Simulated")),
        ("init {folder} -o {folder}/new.yaml", loading("polars")),
        ("check {config}", loading("apache_beam")),
        ("compare {config}", loading("tensorflow")),
    ],
)
def test_a_command_at_work(config, arguments, until):
    words = arguments.format(config=config, folder=config.parent).split()
    status, printed = stop(words, until, signal.SIGINT)
    assert (status, "Traceback" in printed) == (130, False)


@pytest.mark.parametrize(
    "arguments",
    [
        "query {folder}/request.json --model shop --target {address}",
        pytest.param(
            "kubeflow submit {config} --image dinflow --host http://{address}",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_a_command_that_waits_for_a_silent_server(config, arguments):
    request = '{"user": "u", "time": 1767225600000, "history": [], "candidates": ["a"]}'
    config.with_name("request.json").write_text(request)
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(90)
        address, connections = f"127.0.0.1:{server.getsockname()[1]}", []
        words = arguments.format(config=config, folder=config.parent, address=address).split()
        stopped = stop(words, lambda _: connections.append(server.accept()), signal.SIGINT)
    assert stopped == (130, "")
