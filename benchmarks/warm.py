"""The run of day 31 on a window of 30 days, beside a cold run on the same files."""

import json
import shutil
from pathlib import Path

import polars as pl
import yaml

from benchmarks.harness import Setup, dinflow, print_table
from pipeline.simulator import DAY, SHOP_CONFIG, START, Shop, simulate

_SHOP = Shop(users=25_000, items=10_000, days=31, seed=43)
_SPLIT = {"train": "28d", "validation": "1d", "test": "1d"}


def warm(setup: Setup) -> None:
    """Whole commands, with the default model."""
    shutil.rmtree(folder := setup.folder / "warm", ignore_errors=True)
    log = simulate(_SHOP)
    log.write(folder)
    (folder / "days").mkdir()
    days = log.impressions.with_columns(day=(pl.col("timestamp") - START) // DAY)
    daily, fresh = (_config(folder, name) for name in ("daily", "fresh"))
    for day in range(_SHOP.days):
        if day == _SHOP.days - 1:
            dinflow("run", daily)
        days.filter(day=day).drop("day").write_csv(folder / f"days/{day:02}.csv")

    rows = []
    for name, file in {"Warm": daily, "Cold": fresh}.items():
        run = dinflow("run", file, "--json")
        outcome = json.loads(run.output)
        parts = ", ".join(f"{n} {s:.0f}" for n, s in outcome["seconds"].items() if s >= 1)
        loss = f"{outcome['test']['logloss']:.4f}"
        rows.append([name, f"{run.seconds:.0f}", parts, loss, outcome["status"]])
    header = ["Start", "Seconds", "Of which", "Log loss", "Status"]
    print_table(f"Day {_SHOP.days} of {len(days):,} impressions", header, rows)


def _config(folder: Path, name: str) -> Path:
    tree = yaml.safe_load(SHOP_CONFIG) | {"name": name}
    tree["data"] |= {"impressions": "days", "split": _SPLIT}
    (file := folder / f"{name}.yaml").write_text(yaml.safe_dump(tree, sort_keys=False))
    return file
