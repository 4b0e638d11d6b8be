"""The command line and gRPC, as users meet them."""

import json
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl
import yaml

from benchmarks.harness import Setup, dinflow, print_table
from benchmarks.logs import reference_request, write_reference_log
from serving.client import RankingClient
from serving.errors import ServingError
from serving.request import RankingRequest

_PORT = 18500


def _fresh(setup: Setup, name: str, impressions: int, kind: str = "dsin") -> Path:
    """A config for the reference log, with an empty work folder."""
    config = write_reference_log(setup.folder / f"{impressions}-40", impressions)
    folder = setup.folder / name
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    tree = config.changed({"workdir": "runs", "model.kind": kind})
    file = folder / "config.yaml"
    file.write_text(yaml.safe_dump(tree.model_dump(mode="json", exclude_unset=True)))
    return file


def commands(setup: Setup) -> None:
    def rows() -> Iterator[list[str]]:
        for impressions in (120_000, 1_000_000):
            file = _fresh(setup, f"commands-{impressions}", impressions)
            runs = [
                dinflow("--help"),
                dinflow("check", file),
                dinflow("run", file),
                dinflow("run", file),
                dinflow("score", file, "-o", file.with_name("scores.csv")),
                dinflow("compare", file),
            ]
            yield [f"{impressions:,}", *(f"{each.seconds:.1f}" for each in runs)]

    header = ["Impressions", "--help", "check", "run", "run, unchanged", "score", "compare"]
    print_table("Commands, s, with one epoch", header, rows())


def scale(setup: Setup) -> None:
    def rows() -> Iterator[list[str]]:
        files = {f"{n // 10**6}M": (n, _fresh(setup, f"scale-{n}", n)) for n in (10**6, 10**7)}
        files["1M, all one user's"] = (10**6, _one_user(_fresh(setup, "one-user", 10**6)))
        for name, (impressions, file) in files.items():
            run = dinflow("run", file, "--json")
            seconds = json.loads(run.output)["seconds"]
            parts = (
                seconds[n] for n in ("ClickLogExampleGen", "Transform", "Trainer", "Evaluator")
            )
            per_impression = f"{run.seconds / impressions * 1e6:.0f}"
            totals = [f"{run.seconds:.0f}", per_impression, f"{run.peak_gib:.1f}"]
            yield [name, *totals, *(f"{part:.0f}" for part in parts)]

    header = [
        "Impressions",
        "Run, s",
        "µs each",
        "Peak GiB",
        "Ingest",
        "Transform",
        "Train",
        "Evaluate",
    ]
    print_table("A whole run of DSIN, with one epoch", header, rows())


def _one_user(file: Path) -> Path:
    tree = yaml.safe_load(file.read_text())
    for role in ("impressions", "behaviors"):
        source, copy = tree["data"][role], file.with_name(f"{role}.csv")
        pl.read_csv(source["path"]).with_columns(user=0).write_csv(copy)
        source["path"] = str(copy)
    file.write_text(yaml.safe_dump(tree))
    return file


def grpc(setup: Setup) -> None:
    """The clients are threads of this process, and share the cores with the server."""

    def rows() -> Iterator[list[str]]:
        for kind in ("din", "dsin"):
            file = _fresh(setup, f"grpc-{kind}", 120_000, kind)
            dinflow("run", file)
            with _served(file) as client:
                for candidates in (1, 200, 2000):
                    cells = [_load(client, _request(candidates), clients) for clients in (1, 8)]
                    yield [kind.upper(), f"{candidates:,}", *cells[0], *cells[1]]

    figures = ["p50", "p99", "requests/s"]
    header = ["Model", "Candidates", *(f"{who}: {f}" for who in ("One", "Eight") for f in figures)]
    print_table("gRPC on loopback, ms, with one client and with eight", header, rows())


@contextmanager
def _served(file: Path) -> Iterator[RankingClient]:
    command = [sys.executable, "-m", "pipeline.cli", "serve", str(file), "--port", str(_PORT)]
    with subprocess.Popen(command) as server:
        try:
            for _ in range(60):
                time.sleep(1)
                with RankingClient(f"127.0.0.1:{_PORT}", "reference") as client:
                    try:
                        client.inputs()
                    except ServingError:
                        continue
                    yield client
                    return
            raise TimeoutError("dinflow serve did not start")
        finally:
            server.terminate()


def _request(candidates: int) -> RankingRequest:
    raw = {name: values[0] for name, values in reference_request(candidates).items()}
    events = zip(raw["history_item"], raw["history_time"].tolist(), strict=True)
    return RankingRequest(
        user="1",
        time=int(raw["time"]),
        history=[{"item": item.decode(), "time": moment} for item, moment in events],
        candidates=[item.decode() for item in raw["item"]],
    )


def _load(client: RankingClient, request: RankingRequest, clients: int) -> list[str]:
    def ask_until(deadline: float) -> list[float]:
        times = []
        while (started := time.perf_counter()) < deadline:
            client.rank(request)
            times.append(1000 * (time.perf_counter() - started))
        return times

    ask_until(time.perf_counter() + 0.3)
    started = time.perf_counter()
    with ThreadPoolExecutor(clients) as pool:
        times = np.concatenate(list(pool.map(ask_until, [started + 4] * clients)))
    rate = len(times) / (time.perf_counter() - started)
    return [*(f"{np.percentile(times, p):.1f}" for p in (50, 99)), f"{rate:.0f}"]
