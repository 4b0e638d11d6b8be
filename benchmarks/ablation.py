"""Test metrics with each setting changed in turn."""

from collections.abc import Iterator
from typing import Any

from benchmarks.harness import Setup, bench_for, print_table
from pipeline.config import load_config
from pipeline.evaluation.metrics import Z_95, UserSums

ABLATIONS: dict[str, dict[str, dict[str, Any]]] = {
    "din": {
        "the paper's architecture": {"model.paper": True},
        "no counts": {"model.counts": False},
        "no similar events": {"model.similar_events": 0},
        "no item record": {"model.item_record": False},
        "no event age": {"model.event_age": False},
        "no interest-candidate product": {"model.match": False},
        "softmax": {"model.softmax": True},
        "validation is not learned": {"training.learn_validation": False},
        "no id dropout": {"training.id_dropout": 0},
        "no weight averaging": {"training.weight_averaging": False},
        "ids do not fade": {"training.id_memory": 1},
        "plain shuffling": {"training.newest_last": False},
    },
    "dsin": {
        "the paper's architecture": {"model.paper": True},
        "position encoding": {"model.encoding": "position"},
        "no Bi-LSTM": {"model.lstm_layers": 0},
    },
}
_METRICS = {"logloss": "log loss", "same_moment_gauc": "same-moment GAUC"}


def ablation(setup: Setup) -> None:
    """Each change from the defaults, with its 95% interval over users; one seed."""
    logs = list(map(load_config, setup.logs))
    benches = list(map(bench_for, logs))

    def sums(settings: dict[str, Any]) -> list[UserSums]:
        cases = zip(benches, logs, strict=True)
        return [bench.sums(bench.trial(log.changed(settings))) for bench, log in cases]

    def rows() -> Iterator[list[str]]:
        for kind, changes in ABLATIONS.items():
            defaults = sums({"model.kind": kind})
            figures = (getattr(each, metric).value for each in defaults for metric in _METRICS)
            yield [f"**{kind.upper()}**", *(f"{figure:.4f}" for figure in figures)]
            for name, change in changes.items():
                pairs = zip(sums({"model.kind": kind} | change), defaults, strict=True)
                yield [name, *(_change(*pair, metric) for pair in pairs for metric in _METRICS)]

    header = [f"{log.name}, {title}" for log in logs for title in _METRICS.values()]
    print_table("Ablation", ["Change", *header], rows())


def _change(changed: UserSums, default: UserSums, metric: str) -> str:
    change = getattr(changed, metric).minus(getattr(default, metric))
    return f"{change.value:+.4f} ± {Z_95 * change.error:.4f}"
