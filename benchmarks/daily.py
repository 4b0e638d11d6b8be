"""Two weeks of daily runs on a simulated shop, against a cold start on the last day."""

import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from benchmarks.harness import Setup, bench_for, print_table
from pipeline.config import Config, load_config
from pipeline.runners.comparison import Bench
from pipeline.simulator import DAY, SHOP_CONFIG, START, Shop, simulate
from pipeline.trainer import warm_start
from pipeline.trainer.fit import Fitted, fit, new_learner
from pipeline.trainer.run import save_training

FIRST_DAY, DAYS, SEEDS = 9, 14, (1, 2, 3)
SHOP = Shop(users=3000, items=1500, visits=8, days=FIRST_DAY + 1 + DAYS, newcomers=0.3)
_SETTINGS = {
    "data.split": {"train": "30d", "validation": "1d", "test": "1d"},
    "data.event_kinds": True,
}
_HEADER = [
    "Model",
    "Same-moment GAUC",
    "Log loss",
    "Seconds, last day",
    "Seconds, mean day",
    "Days",
]


@dataclass
class Chain:
    """One model from day to day, as the Trainer would take it."""

    config: Config
    folder: Path
    seconds: list[float] = field(default_factory=list)
    starts: str = ""  # a letter a day: c for cold, w for warm

    def train(self, bench: Bench) -> Fitted:
        started, data = time.perf_counter(), bench.data
        learner, origin = (
            new_learner(self.config, data),
            warm_start.Origin.of(self.config, data, "-"),
        )
        start = warm_start.resume(origin, learner, str(self.folder))
        fitted = fit(self.config, data, learner, start.minutes)
        save_training(self.folder, start, fitted, {})
        self.seconds.append(time.perf_counter() - started)
        self.starts += start.told[0]
        return fitted


def daily(setup: Setup) -> None:
    """The days' mean leaves out the first, which has nothing to start from."""
    folder, log = setup.folder / "daily", simulate(SHOP)
    log.write(folder)
    (folder / "config.yaml").write_text(SHOP_CONFIG)
    shop = load_config(folder / "config.yaml").changed(_SETTINGS)
    with TemporaryDirectory(dir=folder) as states:
        chains = [
            Chain(shop.changed({"model.kind": kind, "seed": seed}), Path(states, f"{kind}{seed}"))
            for kind in ("din", "dsin")
            for seed in SEEDS
        ]
        for day in range(FIRST_DAY, SHOP.days):
            arrived = log.impressions.filter(pl.col("timestamp") < START + (day + 1) * DAY)
            arrived.write_csv(folder / "impressions.csv")
            bench = bench_for(shop)
            last = [chain.train(bench) for chain in chains]

    rows = []
    for own in (slice(len(SEEDS)), slice(len(SEEDS), None)):
        name, seeded = chains[own][0].config.model.kind.upper(), chains[own]
        daily = [
            _figures(bench, c.config, f, c.seconds[-1])
            for c, f in zip(seeded, last[own], strict=True)
        ]
        mean_day = statistics.fmean(each for chain in seeded for each in chain.seconds[1:])
        rows.append([f"{name}, daily", *_cells(daily), f"{mean_day:.1f}", seeded[0].starts])
        cold = [_figures(bench, chain.config, *bench.train(chain.config)) for chain in seeded]
        rows.append([f"{name}, cold", *_cells(cold), "", ""])
    print_table("Means and standard errors over seeds", _HEADER, rows)


def _figures(bench: Bench, config: Config, fitted: Fitted, seconds: float) -> list[float]:
    [row] = bench.rows({"": bench.tested(config, fitted, seconds)}, "")
    return [row.same_moment_gauc, row.logloss, seconds]


def _cells(runs: list[list[float]]) -> list[str]:
    *metrics, seconds = zip(*runs, strict=True)
    return [*map(mean_and_error, metrics), f"{np.mean(seconds):.1f}"]


def mean_and_error(values: Sequence[float]) -> str:
    return f"{np.mean(values):.4f} ± {np.std(values, ddof=1) / len(values) ** 0.5:.4f}"
