"""Test metrics, beside LightGBM's and DeepCTR's."""

import statistics
from collections.abc import Iterator, Sequence

import polars as pl

from benchmarks import trials
from benchmarks.harness import Setup, bench_for, print_table
from benchmarks.models import training_speed
from benchmarks.peers.timing import BATCH
from benchmarks.shops import write_shops
from pipeline.config import Config, load_config
from pipeline.runners.comparison import ITEM_RATE, Bench, Trial

SEEDS = (1, 2, 3)
_METRICS = {
    "gauc": "GAUC",
    "same_moment_gauc": "Same-moment GAUC",
    "auc": "AUC",
    "logloss": "Log loss",
}
_HEADER = ["Model", *_METRICS.values()]


def _measured(bench: Bench, runs: Sequence[Trial]) -> list[float]:
    rows = [bench.rows({"": trial}, "")[0] for trial in runs]
    return [statistics.fmean(getattr(row, metric) for row in rows) for metric in _METRICS]


def _cells(figures: list[float]) -> list[str]:
    return [f"{figure:.4f}".replace("nan", "") for figure in figures]


def _contestants(setup: Setup, log: Config, bench: Bench) -> Iterator[tuple[str, list[float]]]:
    """Each as the mean of three seeds."""
    yield ITEM_RATE, _measured(bench, [bench.item_click_rate()])
    yield "LightGBM", _measured(bench, trials.lightgbm(setup, bench, log, SEEDS))
    for kind in ("din", "dsin"):
        configs = [log.changed({"model.kind": kind, "seed": seed}) for seed in SEEDS]
        yield kind.upper(), _measured(bench, [bench.trial(each) for each in configs])


def quality(setup: Setup) -> None:
    for log in map(load_config, setup.logs):
        results = _contestants(setup, log, bench_for(log))
        print_table(log.name, _HEADER, ([name, *_cells(figures)] for name, figures in results))


def shops(setup: Setup) -> None:
    """With each model's share of the way from the item click rate to the true probabilities."""

    def rows(log: Config, bench: Bench) -> Iterator[list[str]]:
        floor = _measured(bench, [bench.item_click_rate()])[0]
        truth = _measured(bench, [_truth(log, bench)])
        for name, figures in _contestants(setup, log, bench):
            yield [name, *_cells(figures), f"{(figures[0] - floor) / (truth[0] - floor):.0%}"]
        yield ["true probabilities", *_cells(truth), "100%"]

    for log in write_shops(setup.folder):
        print_table(log.name, [*_HEADER, "Share of the way"], rows(log, bench_for(log)))


def _truth(config: Config, bench: Bench) -> Trial:
    log = pl.read_csv(config.data.impressions.path)
    keys = {"left_on": ["user", "item", "time"], "right_on": ["user_id", "item_id", "timestamp"]}
    test = bench.test.with_columns(pl.col("time") + pl.col("shown_after"))
    joined = test.join(log.unique(keys["right_on"]), **keys, maintain_order="left")
    return Trial(joined.select(score="true_probability"))


def race(setup: Setup, kinds: Sequence[str] = ("din", "dsin")) -> None:
    """One seed. DeepCTR's events have no kind, so both sides' histories hold clicks alone."""

    def rows(log: Config, bench: Bench) -> Iterator[list[str]]:
        for kind in kinds:
            config = log.changed({"model.kind": kind})
            theirs, peer = trials.deepctr(setup, bench, config)
            speeds = _speeds(peer["seconds"], peer["rows_per_second"], peer["ranking_ms"])
            yield [f"DeepCTR's {kind.upper()}", *_cells(_measured(bench, [theirs])), *speeds]
            ours = bench.trial(config)
            steady = training_speed(config.changed({"training.batch_size": BATCH}), bench.data)
            speeds = _speeds(ours.training_seconds, steady, ours.ranking_ms)
            yield [kind.upper(), *_cells(_measured(bench, [ours])), *speeds]

    header = [*_HEADER, "Training, s", "Rows/s", "Ranking, ms"]
    for log in (load_config(file).changed({"data.event_kinds": False}) for file in setup.logs):
        print_table(f"{log.name}, beside DeepCTR", header, rows(log, bench_for(log)))


def sequences(setup: Setup) -> None:
    race(setup, ("dien", "bst"))


def _speeds(seconds: float | None, rows_per_second: float, ranking_ms: float | None) -> list[str]:
    return [f"{seconds:.0f}", f"{rows_per_second:,.0f}", f"{ranking_ms:.1f}"]
