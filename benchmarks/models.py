"""Training and ranking speed against the peers, and the cost of large embedding tables."""

import pickle
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from copy import copy
from itertools import chain, count
from pathlib import Path

import numpy as np
import tensorflow as tf

from benchmarks.harness import Setup, bench_for, print_table, untrained
from benchmarks.logs import HISTORY, write_reference_log
from benchmarks.peers.arrays import write_arrays
from benchmarks.peers.timing import BATCH, CANDIDATES, best_of, rows_per_second_in_calls
from pipeline.config import Config, load_config
from pipeline.records import HOUR, MINUTE
from pipeline.runners.comparison import Bench
from pipeline.trainer.export.request import request_spec
from pipeline.trainer.export.saving import export_model, invented_request
from pipeline.trainer.fit import new_learner
from pipeline.trainer.steps import Steps
from pipeline.trainer.stream.training_data import TrainingData
from pipeline.transform.values import FIRST_KNOWN
from serving.memory import keeping_all_freed_memory

_PEERS = {"din": ("deepctr", "fuxictr"), "dsin": ("deepctr",)}
# The peers' events have no kind.
_AS_THE_PEERS = {
    "data.event_kinds": False,
    "data.max_events": HISTORY,
    "training.batch_size": BATCH,
}
_MATCHED = {
    "din": {"model.paper": True},
    "dsin": {"model.paper": True, "model.lstm_layers": 2, "model.session_activation": "mlp"},
}


def models(setup: Setup) -> None:
    """On the real logs, or else on generated ones."""
    logs = list(map(load_config, setup.logs)) or [
        write_reference_log(setup.folder / f"{impressions}-{per_user}", impressions, per_user)
        for impressions, per_user in ((1_000_000, 40), (130_000, 1))
    ]
    header = ["Work", "Peers", "dinflow, matched", "Ratio", "dinflow, default", "Ratio"]
    for log in logs:
        rows = _model_rows(setup, log.changed(_AS_THE_PEERS))
        print_table(f"{Path(log.file).parent.name}: training, rows/s; ranking, ms", header, rows)


def _model_rows(setup: Setup, log: Config) -> Iterator[list[str]]:
    bench, file = bench_for(log), setup.folder / "arrays.npz"
    window = next(bench.data.train.windows())
    for kind, peer_names in _PEERS.items():
        default = log.changed({"model.kind": kind})
        configs = (default.changed(_MATCHED[kind]), default)
        write_arrays(default, bench.data, [window], file)
        peers = {peer: _peer_speed(setup, peer, file) for peer in peer_names}

        theirs = {peer: figures["rows_per_second"] for peer, figures in peers.items()}
        ours = [training_speed(config, bench.data) for config in configs]
        ratios = [speed / max(theirs.values()) for speed in ours]
        yield _row(f"{kind.upper()} training", theirs, ours, ratios, ",.0f")
        theirs = {peer: figures["ranking_ms"] for peer, figures in peers.items()}
        ours = [_ranking_ms(config, bench) for config in configs]
        ratios = [min(theirs.values()) / time for time in ours]
        yield _row(f"{kind.upper()} ranking", theirs, ours, ratios, ".2f")


def _peer_speed(setup: Setup, peer: str, file: Path) -> dict[str, float]:
    """One on TensorFlow also tries dinflow's number of threads."""
    choices = (False, True) if peer == "deepctr" else (False,)
    return best_of([setup.peer(peer, "speed", file, our_threads=each) for each in choices])


def _row(
    work: str, theirs: dict[str, float], ours: list[float], ratios: list[float], style: str
) -> list[str]:
    peers = ", ".join(f"{peer} {figure:{style}}" for peer, figure in theirs.items())
    cells = [
        (f"{value:{style}}", f"{ratio:.1f}x") for value, ratio in zip(ours, ratios, strict=True)
    ]
    return [work, peers, *cells[0], *cells[1]]


@keeping_all_freed_memory()
def training_speed(config: Config, data: TrainingData) -> float:
    """The steps of `dinflow run`, input pipeline included, once tracing and compiling are over."""
    steps = Steps(config, data, new_learner(config, data))
    schedule = steps.schedule(data.train)
    calls = chain.from_iterable(steps.through(schedule) for _ in count())
    return rows_per_second_in_calls(lambda: next(calls)[0], warm_up=2)


def _ranking_ms(config: Config, bench: Bench) -> float:
    with tempfile.TemporaryDirectory() as folder:
        export_model(config, bench.data, untrained(config, bench.data), Path(folder, "1"))
        command = [sys.executable, "-m", "benchmarks.ranking", folder]
        return float(subprocess.check_output(command, input=pickle.dumps(_request(config, bench))))


def _request(config: Config, bench: Bench) -> dict[str, np.ndarray]:
    """Candidates and events are items of the test split, and the events fill five sessions."""
    now, event = int(bench.test["time"].to_numpy().max()), np.arange(HISTORY)
    spec = request_spec(config, bench.data.encoder.vector_sizes)
    request, items = invented_request(spec, now, HISTORY, CANDIDATES), bench.test["item"]
    request["item"][0] = items.unique(maintain_order=True).sample(CANDIDATES, seed=1)
    request["history_item"][0] = items.sample(HISTORY, seed=2)
    request["history_time"][0] = now - MINUTE * (1 + event) - 2 * HOUR * (event // 10)
    return request


def tables(setup: Setup) -> None:
    """Spreads the same items over a table of each size, so that the rows touched lie far apart."""
    config = write_reference_log(setup.folder / "1000000-40", 1_000_000)
    data = bench_for(config).data
    rows = []
    for kind in ("din", "dsin"):
        config = config.changed({"model.kind": kind})
        speeds = [training_speed(config, _spread(data, size)) for size in (10_000, 10_000_000)]
        rows.append([kind.upper(), *(f"{s:,.0f}" for s in speeds), f"{speeds[0] / speeds[1]:.2f}x"])
    print_table("Training, rows/s", ["Model", "10,000 rows", "10M rows", "Step time"], rows)


def _spread(data: TrainingData, size: int) -> TrainingData:
    [window] = data.train.windows()
    items = window.log.item_fields
    rows = FIRST_KNOWN + np.random.default_rng(0).integers(size, size=len(items["item"]))
    log = window.log._replace(item_fields=items | {"item": tf.constant(rows)})
    spread = copy(data)
    spread.train = copy(data.train)
    spread.train.windows = lambda _: iter([window._replace(log=log)])
    spread.encoder = copy(data.encoder)
    spread.encoder.vocabularies = data.encoder.vocabularies | {"item": np.arange(size)}
    return spread
