"""What several objectives, the position role and vectors are worth."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from benchmarks.daily import Chain, mean_and_error
from benchmarks.harness import Setup, bench_for, print_table
from benchmarks.quality import SEEDS
from benchmarks.scenarios import LatePurchases, write_churning_catalog, write_ranked_pages
from pipeline.config import Config, load_config
from pipeline.evaluation.blocks import read_catalog
from pipeline.evaluation.metrics import ScoreCounts
from pipeline.runners.comparison import Bench, Row
from pipeline.simulator import Shop

_REACTIONS = ("is_click", "long_view", "is_like")
_SHOP = Shop(users=5000, items=1500, visits=8, days=18, seed=41)
_BY_DAY = {"data.split": {"train": "30d", "validation": "1d", "test": "1d"}}


def joint(setup: Setup) -> None:
    """The first log is KuaiRand. Every model's histories hold the same clicks and skips."""
    log = load_config(setup.logs[0])
    objectives = {name: {"column": name} for name in _REACTIONS}
    together = _runs(log.changed({"data.columns.label": None, "objectives": objectives}))
    rows, seconds = [], 0.0
    for name in _REACTIONS:
        alone = _runs(log.changed({"data.columns.label": name, "data.columns.history": "is_click"}))
        seconds += np.mean([run.training_seconds for run in alone])
        losses = [
            [run.objectives.get(name, run).logloss for run in runs] for runs in (alone, together)
        ]
        rows.append([f"Log loss, {name}", *map(mean_and_error, losses)])
    joint_seconds = np.mean([run.training_seconds for run in together])
    rows.append(["Training, s", f"{seconds:.0f}", f"{joint_seconds:.0f}"])
    print_table(log.name, ["", "Three models", "One model"], rows)


def _runs(config: Config) -> list[Row]:
    bench = bench_for(config)
    return [bench.rows({"": bench.trial(config.changed({"seed": seed}))}, "")[0] for seed in SEEDS]


def purchases(setup: Setup) -> None:
    header = ["Splits", "Days", "Start", "Purchases", "Predicted over final"]
    rows = ([*row[:-1], f"{row[-1]:.3f}"] for row in purchase_calibrations(setup.folder / "late"))
    print_table("Late purchases, on the test split", header, rows)


def purchase_calibrations(folder: Path, kind: str = "dsin") -> Iterator[tuple]:
    """Hardly any of the test split's purchases have been made when its model is trained."""
    shop = LatePurchases(folder, _SHOP)
    by_share = shop.config.changed({"model.kind": kind})
    with TemporaryDirectory(dir=folder) as states:
        once, daily = (
            Chain(by_share, Path(states, "a")),
            Chain(by_share.changed(_BY_DAY), Path(states, "b")),
        )
        runs = [("By day", daily, days) for days in range(_SHOP.days - 3, _SHOP.days + 1)]
        for name, chain, days in [*runs, ("By share", once, _SHOP.days)]:
            shop.export(days)
            bench = bench_for(chain.config)
            test = bench.tested(chain.config, chain.train(bench), 0).scored
            bought = shop.rows["bought"].gather(test["impression"].cast(int)).sum()
            start = "warm" if chain.starts[-1] == "w" else "cold"
            yield name, days, start, bought, test["output/score/buy"].sum() / bought


def positions(setup: Setup) -> None:
    rows = [
        [name, f"{value:.3f}"] for name, value in relevance_orders(setup.folder / "pages").items()
    ]
    print_table("Pairs of a test page in the order of their true relevance", ["", "Share"], rows)


def relevance_orders(folder: Path, kind: str = "dsin") -> dict[str, float]:
    config = write_ranked_pages(folder, 16_000).changed({"model.kind": kind})
    truth = pl.read_csv(folder / "log.csv").select(
        "relevance",
        user=pl.col("user_id").cast(str),
        item=pl.col("item_id").cast(str),
        time="timestamp",
    )
    orders = {}
    for name, column in (("Position ignored", None), ("With the role", "slot")):
        own = config.changed({"data.columns.position": column})
        test = bench_for(own).trial(own).scored.join(truth, on=["user", "item", "time"])
        pairs = test.select("user", "time", "score", "relevance")
        pairs = pairs.join(pairs, on=["user", "time"]).filter(
            pl.col("relevance") > pl.col("relevance_right")
        )
        orders[name] = pairs.select((pl.col("score") > pl.col("score_right")).mean()).item()
    return orders


def vectors(setup: Setup) -> None:
    aucs = aucs_under_churn(setup.folder / "churn")
    rows = [
        [name, *(f"{x:.4f}" for x in (known, new, known - new))]
        for name, (known, new) in aucs.items()
    ]
    print_table("Test AUC under churn", ["", "Known items", "New items", "Gap"], rows)


def aucs_under_churn(folder: Path, kind: str = "dsin") -> dict[str, tuple[float, float]]:
    config = write_churning_catalog(folder, 160_000).changed({"model.kind": kind})
    configs = {"Ids alone": config.changed({"features": {}}), "With vectors": config}
    return {name: _known_and_new(bench_for(own), own) for name, own in configs.items()}


def _known_and_new(bench: Bench, config: Config) -> tuple[float, float]:
    """A known item has been shown 20 times before the test split, and a new one never."""
    shown = read_catalog(bench.examples_dir).select("item", shown="catalog_shown")
    test = bench.trial(config).scored.join(shown, on="item")
    known, new = (
        ScoreCounts.of(rows["label"].to_numpy(), rows["score"].to_numpy()).auc
        for rows in (test.filter(pl.col("shown") >= 20), test.filter(shown=0))
    )
    return known, new
