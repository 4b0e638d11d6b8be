"""Test metrics, beside DeepCTR's."""

import statistics
import tempfile
import time
from collections.abc import Iterator

import numpy as np
import polars as pl

from benchmarks.harness import Setup, bench_for, print_table
from benchmarks.peers.arrays import write_arrays
from benchmarks.shops import write_shops
from pipeline.config import Config, load_config
from pipeline.evaluation.blocks import split_files
from pipeline.records import TEST
from pipeline.runners.comparison import ITEM_RATE, Bench, Trial
from pipeline.trainer.fit import epochs, new_learner
from pipeline.trainer.stream.windows import WindowReader
from serving.memory import keeping_all_freed_memory

SEEDS = (1, 2, 3)
_HEADER = ["Model", "GAUC", "AUC", "Log loss"]


def _measured(bench: Bench, *trials: Trial) -> list[float]:
    rows = [bench.rows({"": trial}, "")[0] for trial in trials]
    return [statistics.fmean(getattr(r, m) for r in rows) for m in ("gauc", "auc", "logloss")]


def _cells(figures: list[float]) -> list[str]:
    return [f"{figure:.4f}" for figure in figures]


def quality(setup: Setup) -> None:
    """On real logs, as the mean of three seeds."""

    def rows(log: Config, bench: Bench) -> Iterator[list[str]]:
        yield [ITEM_RATE, *_cells(_measured(bench, bench.item_click_rate()))]
        for kind in ("base", "din", "dsin"):
            configs = [log.changed({"model.kind": kind, "seed": seed}) for seed in SEEDS]
            yield [kind, *_cells(_measured(bench, *(bench.trial(each) for each in configs)))]

    for log in map(load_config, setup.logs):
        print_table(log.name, _HEADER, rows(log, bench_for(log)))


def shops(setup: Setup) -> None:
    """With each model's share of the way from the item click rate to the true probabilities."""

    def rows(log: Config, bench: Bench) -> Iterator[list[str]]:
        trials = {ITEM_RATE: bench.item_click_rate(), "true probabilities": _truth(log, bench)}
        floor, ceiling = (_measured(bench, trial)[0] for trial in trials.values())
        for kind in ("base", "din", "dsin"):
            config = log.changed({"model.kind": kind})
            trials[kind] = bench.trial(config)
            if kind != "base":
                trials[f"DeepCTR's {kind}"] = _deepctr(setup, bench, config)[0]
        for name, trial in trials.items():
            figures = _measured(bench, trial)
            yield [name, *_cells(figures), f"{(figures[0] - floor) / (ceiling - floor):.0%}"]

    for log in write_shops(setup.folder):
        print_table(log.name, [*_HEADER, "Share of the way"], rows(log, bench_for(log)))


def _truth(config: Config, bench: Bench) -> Trial:
    log = pl.read_csv(config.data.impressions.path)
    keys = {"left_on": ["user", "item", "time"], "right_on": ["user_id", "item_id", "timestamp"]}
    test = bench.test.with_columns(pl.col("time") + pl.col("shown_after"))
    joined = test.join(log.unique(keys["right_on"]), **keys, maintain_order="left")
    return Trial(joined.select(score="true_probability"))


def race(setup: Setup) -> None:
    """DeepCTR's test metrics, and each side's time to DeepCTR's best validation GAUC."""

    def rows(log: Config, bench: Bench) -> Iterator[list[str]]:
        for kind in ("din", "dsin"):
            config = log.changed({"model.kind": kind})
            trial, peer = _deepctr(setup, bench, config)
            level = peer["validation_gauc"]
            figures = _cells([*_measured(bench, trial), level])
            yield [kind, *figures, f"{peer['seconds']:.0f}", _seconds_to(level, bench, config)]

    header = [*_HEADER, "Validation GAUC", "DeepCTR, s", "dinflow, s"]
    for log in map(load_config, setup.logs):
        print_table(f"{log.name}: DeepCTR at its best epoch", header, rows(log, bench_for(log)))


@keeping_all_freed_memory()
def _seconds_to(gauc: float, bench: Bench, config: Config) -> str:
    started = time.perf_counter()
    for check, *_ in epochs(config, bench.data, new_learner(config, bench.data)):
        if (check.gauc or 0) >= gauc:
            return f"{time.perf_counter() - started:.0f}"
    return "not reached"


def _deepctr(setup: Setup, bench: Bench, config: Config) -> tuple[Trial, dict[str, float]]:
    data = bench.data
    test = WindowReader(config, data.encoder).read(split_files(bench.examples_dir, TEST))
    with tempfile.TemporaryDirectory(dir=setup.folder) as scratch:
        files = [f"{scratch}/{name}.npz" for name in ("train", "validation", "test")]
        for windows, file in zip((data.windows(), [data.validation], test), files, strict=True):
            write_arrays(config, data, windows, file)
        figures = setup.peer("deepctr", "quality", *files, f"{scratch}/scores.npy")
        return Trial(pl.DataFrame({"score": np.load(f"{scratch}/scores.npy")})), figures
