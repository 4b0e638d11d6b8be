"""Warm starts against cold ones, after two weeks of daily runs on a simulated shop."""

import statistics
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from benchmarks.harness import Setup, bench_for, print_table
from pipeline.config import Config, load_config
from pipeline.runners.comparison import Bench, Trial
from pipeline.simulator import DAY, SHOP_CONFIG, START, Shop, simulate
from pipeline.trainer import warm_start
from pipeline.trainer.fit import Fitted, fit, new_learner
from pipeline.trainer.run import save_training

FIRST_DAY, DAYS, SEEDS = 9, 14, (1, 2, 3)
SHOP = Shop(
    users=6000, items=3000, categories=30, visits=9, days=FIRST_DAY + DAYS + 1, newcomers=0.3
)


def daily(setup: Setup) -> None:
    """The first day starts cold, and each later one from the day before."""
    folder = setup.folder / "daily"
    log = simulate(SHOP)
    log.write(folder)
    (folder / "config.yaml").write_text(SHOP_CONFIG)
    split = {"train": "30d", "validation": "1d", "test": "1d"}
    shop = load_config(folder / "config.yaml").changed(
        {"data.split": split, "data.event_kinds": True}
    )
    configs = {
        kind: [shop.changed({"model.kind": kind, "seed": seed}) for seed in SEEDS]
        for kind in ("din", "dsin")
    }
    with TemporaryDirectory(dir=folder) as states:
        for day in range(FIRST_DAY, SHOP.days):
            arrived = log.impressions.filter(pl.col("timestamp") < START + (day + 1) * DAY)
            arrived.write_csv(folder / "impressions.csv")
            bench = bench_for(shop)
            warm = {k: [_continued(c, bench, Path(states)) for c in configs[k]] for k in configs}

    rows = []
    for kind, seeded in configs.items():
        for start, runs in (("warm", warm[kind]), ("cold", list(map(bench.train, seeded)))):
            trials = [bench.tested(config, *run) for config, run in zip(seeded, runs, strict=True)]
            rows.append([f"{kind.upper()}, {start}", *_means(bench, trials)])
    print_table("The last day", ["Model", "Same-moment GAUC", "Log loss", "Training, s"], rows)


def _continued(config: Config, bench: Bench, states: Path) -> tuple[Fitted, float]:
    started, folder = time.perf_counter(), states / f"{config.model.kind}-{config.seed}"
    learner, origin = new_learner(config, bench.data), warm_start.Origin.of(config, bench.data, "-")
    start, minutes = warm_start.resume(origin, learner, str(folder))
    if folder.exists() and minutes is None:
        raise RuntimeError(f"It started {start}.")
    fitted = fit(config, bench.data, learner, minutes)
    save_training(folder, origin, fitted, start)
    return fitted, time.perf_counter() - started


def _means(bench: Bench, trials: list[Trial]) -> list[str]:
    rows = [bench.rows({"": trial}, "")[0] for trial in trials]
    styles = {"same_moment_gauc": ".4f", "logloss": ".4f", "training_seconds": ".1f"}
    return [
        f"{statistics.fmean(getattr(r, n) for r in rows):{style}}" for n, style in styles.items()
    ]
