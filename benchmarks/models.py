"""Training and ranking speed against the peers, and the cost of large embedding tables."""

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
from benchmarks.logs import write_reference_log
from benchmarks.peers.arrays import write_arrays
from benchmarks.peers.timing import rows_per_second
from pipeline.config import Config
from pipeline.runners.comparison import Bench
from pipeline.trainer.export.saving import export_model
from pipeline.trainer.fit import new_learner
from pipeline.trainer.steps import Steps
from pipeline.trainer.stream.training_data import TrainingData
from pipeline.transform.values import FIRST_KNOWN
from serving.memory import keeping_all_freed_memory

_PEERS = {"din": ("deepctr", "fuxictr"), "dsin": ("deepctr",)}
_MATCHED = {
    "din": {"model.paper": True},
    "dsin": {"model.paper": True, "model.lstm_layers": 2, "model.session_activation": "mlp"},
}


def models(setup: Setup) -> None:
    header = ["Work", "Peers", "dinflow, matched", "Ratio", "dinflow, default", "Ratio"]
    print_table("Training, rows/s, and ranking, ms", header, _model_rows(setup))


def _model_rows(setup: Setup) -> Iterator[list[str]]:
    logs = {"shared histories": (1_000_000, 40), "no shared history": (130_000, 1)}
    for name, (impressions, per_user) in logs.items():
        log = write_reference_log(setup.folder / f"{impressions}-{per_user}", impressions, per_user)
        bench = bench_for(log)
        for kind, peer_names in _PEERS.items():
            default = log.changed({"model.kind": kind})
            configs = (default.changed(_MATCHED[kind]), default)
            file = setup.folder / "arrays.npz"
            write_arrays(default, bench.data, bench.data.train.windows(), file)
            peers = {peer: setup.peer(peer, "speed", file) for peer in peer_names}

            theirs = {peer: figures["rows_per_second"] for peer, figures in peers.items()}
            ours = [training_speed(config, bench.data) for config in configs]
            ratios = [speed / max(theirs.values()) for speed in ours]
            yield _row(f"{kind.upper()} training, {name}", theirs, ours, ratios, ",.0f")
            if per_user > 1:
                theirs = {peer: figures["ranking_ms"] for peer, figures in peers.items()}
                ours = [_ranking_ms(config, bench) for config in configs]
                ratios = [min(theirs.values()) / time for time in ours]
                yield _row(f"{kind.upper()} ranking", theirs, ours, ratios, ".2f")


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
    return rows_per_second(lambda: next(calls), warm_up=30)


def _ranking_ms(config: Config, bench: Bench) -> float:
    with tempfile.TemporaryDirectory() as folder:
        export_model(config, bench.data, untrained(config, bench.data), Path(folder, "1"))
        return float(subprocess.check_output([sys.executable, "-m", "benchmarks.ranking", folder]))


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
