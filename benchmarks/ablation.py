"""Test GAUC with each setting changed in turn."""

from collections.abc import Iterator
from typing import Any

from benchmarks.harness import Setup, bench_for, print_table
from benchmarks.shops import write_shops
from pipeline.config import Config, load_config
from pipeline.runners.comparison import Bench, Trial

ABLATIONS: dict[str, dict[str, dict[str, Any]]] = {
    "din": {
        "the paper's architecture": {"model.paper": True},
        "PReLU for Dice": {"model.activation": "prelu"},
        "softmax": {"model.softmax": True},
        "the regulariser, 0.001": {"training.regularization": 0.001},
        "200 events": {"model.history_length": 200},
    },
    "dsin": {
        "the paper's architecture": {"model.paper": True},
        "position encoding": {"model.encoding": "position"},
        "no Bi-LSTM": {"model.lstm_layers": 0},
        "MLP activation units": {"model.session_activation": "mlp"},
        "no event age": {"model.event_age": False},
        "no interest-candidate product": {"model.match": False},
        "no id dropout": {"training.id_dropout": 0},
        "no weight averaging": {"training.weight_averaging": False},
        "ids do not fade": {"training.id_memory": 1},
        "plain shuffling": {"training.newest_last": False},
    },
}


def ablation(setup: Setup) -> None:
    """The change in test GAUC from the defaults, with its 95% interval over users; one seed."""
    logs = [*map(load_config, setup.logs), next(write_shops(setup.folder))]
    benches = [bench_for(log) for log in logs]

    def rows() -> Iterator[list[str]]:
        for kind, changes in ABLATIONS.items():
            configs = [log.changed({"model.kind": kind}) for log in logs]
            cases = [(b, c, b.trial(c)) for b, c in zip(benches, configs, strict=True)]
            defaults = (bench.rows({"": default}, "")[0].gauc for bench, _, default in cases)
            yield [f"**{kind.upper()}**", *(f"{gauc:.4f}" for gauc in defaults)]
            for name, change in changes.items():
                yield [name, *(_change(b, c.changed(change), default) for b, c, default in cases)]

    print_table("Ablation", ["Change", *(log.name for log in logs)], rows())


def _change(bench: Bench, config: Config, default: Trial) -> str:
    gain = bench.rows({"changed": bench.trial(config), "": default}, "")[0].gain
    return str(gain.change)
