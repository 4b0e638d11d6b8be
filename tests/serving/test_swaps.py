"""Pushes, broken versions and rollbacks under traffic."""

import itertools
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import psutil
import pytest

from serving.client import RankingClient
from serving.errors import AddressUnavailable, ModelNotFound, ServingError
from serving.live_model import LiveModel
from serving.request import RankingRequest
from serving.server import EmbeddedServer
from tests.serving.servers import KINDS, NAME, await_state, push, push_broken, running, withdraw
from tests.serving.stand_in import export, plain_inputs, plain_request, write_warmup

REQUEST = RankingRequest.parse(plain_request())


@contextmanager
def traffic(target, clients):
    """Yields each client's answering versions, so far. Any failed request fails the block."""
    stop, answers = threading.Event(), [[] for _ in range(clients)]

    def ask(versions):
        with RankingClient(target, NAME, retries=0) as client:
            for _ in range(500_000):
                if stop.wait(0.001):
                    return
                ranking = client.rank(REQUEST)
                assert ranking.ranking[0].score == pytest.approx(0.12)
                versions.append(ranking.version)

    with ThreadPoolExecutor(clients) as pool:
        futures = [pool.submit(ask, versions) for versions in answers]
        try:
            yield answers
        finally:
            stop.set()
            for future in futures:
                future.result()


def await_answers(answers, version, count=5):
    """Waits until every client has had `count` more answers, the last from `version`."""
    goals = [len(versions) + count for versions in answers]
    for _ in range(3000):
        if all(len(v) >= goal and v[-1] == version for v, goal in zip(answers, goals, strict=True)):
            return
        time.sleep(0.01)
    raise AssertionError(f"not every client was answered by version {version}")


def live_through(target, model, base, pushes, clients, settled=lambda: None):
    """Pushes, then a broken version, then a rollback. Returns the number of requests."""
    last = pushes + 1
    with traffic(target, clients) as answers:
        await_answers(answers, 1)
        for version in range(2, last + 1):
            push(model, base, version)
            await_state(target, version - 1, "END")
            await_answers(answers, version)
            settled()
        push_broken(model, base, last + 1)
        assert await_state(target, last + 1, "END").status.error_code != 0
        await_answers(answers, last)
        settled()
        withdraw(base, last + 1)
        withdraw(base, last)
        await_state(target, last, "END")
        await_answers(answers, last - 1)
        settled()
    for versions in answers:
        assert [v for v, _ in itertools.groupby(versions)] == [*range(1, last + 1), last - 1]
    return sum(map(len, answers))


@pytest.mark.parametrize("kind", KINDS)
def test_no_request_fails_across_swaps(kind, plain_model, tmp_path):
    push(plain_model, tmp_path, 1)
    with running(kind, tmp_path) as target:
        live_through(target, plain_model, tmp_path, pushes=1, clients=3)


@pytest.mark.slow
def test_eight_clients_and_five_pushes_leave_memory_flat(tmp_path):
    megabytes, base = 200, tmp_path / "versions"
    model = export(tmp_path / "model", megabytes=megabytes)
    push(model, base, 1)
    script = (
        "import sys; from serving.server import EmbeddedServer\n"
        "with EmbeddedServer(*sys.argv[1:]) as s: print(s.target, flush=True); sys.stdin.read()"
    )
    command = [sys.executable, "-c", script, NAME, base]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        target, resident = server.stdout.readline().decode().strip(), []

        def measure():
            time.sleep(2)
            resident.append(psutil.Process(server.pid).memory_info().rss // 2**20)

        requests = live_through(target, model, base, pushes=5, clients=8, settled=measure)
    shutil.rmtree(tmp_path)
    print(f"{requests} requests; resident MiB after each swap: {resident}")
    assert max(resident) - resident[0] < megabytes / 10


def test_a_version_stays_loaded_until_its_last_request_ends(plain_model, tmp_path):
    push(plain_model, tmp_path, 1)
    live = LiveModel(NAME, tmp_path)
    push(plain_model, tmp_path, 2)
    with ThreadPoolExecutor(1) as pool:
        with live.borrow() as old:
            swap = pool.submit(live.refresh)
            for _ in range(3000):
                with live.borrow() as current:
                    if current.version == 2:
                        break
                time.sleep(0.01)
            with pytest.raises(TimeoutError):
                swap.result(timeout=0.2)
            assert old.model.run("serving_default", plain_inputs())["score"].shape == (1, 2)
        swap.result(timeout=30)
    assert current.version == 2
    with pytest.raises(Exception, match="closed"):
        old.model.run("serving_default", plain_inputs())
    live.close()


def test_a_failed_warm_up_is_reported_once_and_retried_when_mended(plain_model, tmp_path, caplog):
    push(plain_model, tmp_path, 1)
    live = LiveModel(NAME, tmp_path)
    push(plain_model, tmp_path, 2)
    write_warmup(tmp_path / "2", [plain_inputs(history_length=np.array([2]))])
    live.refresh()
    live.refresh()
    assert caplog.text.count("cannot be loaded: history_length is past the end.") == 1
    with live.borrow() as servable:
        assert servable.version == 1
    write_warmup(tmp_path / "2", [plain_inputs()] * 2)
    live.refresh()
    with live.borrow() as servable:
        assert servable.version == 2
    live.close()


def test_the_server_needs_a_version_that_loads(plain_model, tmp_path):
    with pytest.raises(ModelNotFound, match="holds no version"), EmbeddedServer(NAME, tmp_path):
        pass
    push_broken(plain_model, tmp_path, 4)
    message = "Version 4 cannot be loaded: Read (less|fewer) bytes than requested"
    with pytest.raises(ServingError, match=message), EmbeddedServer(NAME, tmp_path):
        pass


def test_a_port_is_never_shared_and_is_freed(plain_model, tmp_path):
    push(plain_model, tmp_path, 1)
    with EmbeddedServer(NAME, tmp_path) as first:
        host, port = first.target.split(":")
        assert host == "127.0.0.1"
        second = EmbeddedServer(NAME, tmp_path, port=int(port))
        with pytest.raises(AddressUnavailable, match=first.target), second:
            pass
    with second:
        assert second.target == first.target
