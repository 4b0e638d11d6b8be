"""Test metrics: against DeepCTR, and with each setting changed in turn."""

import statistics
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
import tensorflow as tf

from benchmarks.harness import Setup, bench_for, print_table
from benchmarks.peers.arrays import write_arrays
from pipeline.components.evaluation.scoring import split_batches
from pipeline.config import Config, load_config
from pipeline.records import TEST
from pipeline.runners.comparison import ITEM_RATE, Bench, Trial
from pipeline.simulator import SHOP_CONFIG, Shop, simulate
from pipeline.trainer.export.raw_blocks import parse_blocks
from pipeline.trainer.export.served_model import ServedModel
from pipeline.trainer.fit import Fitted
from pipeline.trainer.training_data import Split

SEEDS = (1, 2, 3)
# No default was chosen on these.
SHOPS = {
    "shop-a": Shop(
        users=6000, items=8000, categories=40, visits=7, visit_length=7, drift=0.8, seed=11
    ),
    "shop-b": Shop(
        users=5000,
        items=3000,
        categories=30,
        visits=6,
        visit_length=10,
        zipf=0.9,
        drift=0.7,
        base_logit=-3,
        intent_effect=2.5,
        favourite_effect=0.5,
        last_click_effect=0.7,
        seed=12,
    ),
}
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
    },
}


def _shops(setup: Setup) -> Iterator[Config]:
    for name, shop in SHOPS.items():
        folder = setup.folder / name
        simulate(shop).write(folder)
        (folder / "config.yaml").write_text(SHOP_CONFIG.replace("name: shop", f"name: {name}"))
        yield load_config(folder / "config.yaml")


def _scored(bench: Bench, config: Config) -> tuple[Trial, Fitted]:
    """Through the graph that would be exported."""
    fitted, seconds = bench.train(config)
    spec = [tf.TensorSpec([None], tf.string)]
    model = ServedModel(config, bench.data, fitted)
    score = tf.function(model.score_blocks, input_signature=spec, autograph=False)
    scores = [score(batch)["score"] for batch in split_batches(bench.examples_dir, TEST)]
    return Trial(np.concatenate(scores), seconds), fitted


def quality(setup: Setup) -> None:
    """The mean of three seeds on real logs, and one on simulated ones. DeepCTR runs once."""
    header = ["Model", "GAUC", "AUC", "Log loss", "Share of the way"]
    for config in (*map(load_config, setup.logs), *_shops(setup)):
        print_table(config.name, header, _quality_rows(setup, config))


def _quality_rows(setup: Setup, config: Config) -> Iterator[list[str]]:
    bench, simulated = bench_for(config), config.name in SHOPS

    def measured(*trials: Trial) -> list[float]:
        rows = [bench.rows({"": trial}, "")[0] for trial in trials]
        return [statistics.fmean(getattr(r, m) for r in rows) for m in ("gauc", "auc", "logloss")]

    floor = measured(bench.item_click_rate())
    ceiling = measured(_truth(config, bench)) if simulated else None

    def row(name: str, figures: list[float]) -> list[str]:
        share = f"{(figures[0] - floor[0]) / (ceiling[0] - floor[0]):.0%}" if ceiling else ""
        return [name, *(f"{figure:.4f}" for figure in figures), share]

    yield row(ITEM_RATE, floor)
    for kind in ("base", "din", "dsin"):
        seeds = SEEDS[:1] if simulated else SEEDS
        configs = [config.changed({"model.kind": kind, "seed": seed}) for seed in seeds]
        yield row(kind, measured(*(_scored(bench, each)[0] for each in configs)))
    if ceiling:
        yield row("true probabilities", ceiling)


def _truth(config: Config, bench: Bench) -> Trial:
    log = pl.read_csv(config.data.impressions.path)
    keys = {"left_on": ["user", "item", "time"], "right_on": ["user_id", "item_id", "timestamp"]}
    joined = bench.test.join(log.unique(keys["right_on"]), **keys, maintain_order="left")
    return Trial(joined["true_probability"].to_numpy())


def race(setup: Setup) -> None:
    """DeepCTR's test metrics, and each side's time to DeepCTR's best validation GAUC."""

    def rows() -> Iterator[list[str]]:
        for log in (*map(load_config, setup.logs), *_shops(setup)):
            bench = bench_for(log)
            for kind in ("din", "dsin"):
                yield [
                    log.name,
                    kind.upper(),
                    *_race(setup, bench, log.changed({"model.kind": kind})),
                ]

    header = [
        "Log",
        "Model",
        "DeepCTR: test GAUC",
        "log loss",
        "validation GAUC",
        "s",
        "dinflow, s",
    ]
    print_table("DeepCTR at its best epoch", header, rows())


def _race(setup: Setup, bench: Bench, config: Config) -> list[str]:
    trial, fitted = _scored(bench, config)
    records = [record for batch in split_batches(bench.examples_dir, TEST) for record in batch]
    test = ServedModel(config, bench.data, fitted).encode(parse_blocks(config, records))
    splits = [bench.data.train, bench.data.validation, Split(test, bench.label, bench.user)]
    files = [setup.folder / f"{name}.npz" for name in ("train", "validation", "test")]
    for split, file in zip(splits, files, strict=True):
        write_arrays(config, bench.data, split, file)
    peer = setup.peer("deepctr", "quality", *files, setup.folder / "scores.npy")
    [row] = bench.rows({"": Trial(np.load(setup.folder / "scores.npy"))}, "")
    before_fit = trial.training_seconds - fitted.checks[-1].seconds
    level = [c.seconds + before_fit for c in fitted.checks if c.gauc >= peer["validation_gauc"]]
    figures = (f"{figure:.4f}" for figure in (row.gauc, row.logloss, peer["validation_gauc"]))
    return [*figures, f"{peer['seconds']:.0f}", f"{level[0]:.0f}" if level else "not reached"]


def ablation(setup: Setup) -> None:
    """The change in test GAUC from the defaults, with its 95% interval over users; one seed."""
    logs = [*map(load_config, setup.logs), next(_shops(setup))]
    benches = [bench_for(log) for log in logs]

    def rows() -> Iterator[list[str]]:
        for kind, changes in ABLATIONS.items():
            configs = [log.changed({"model.kind": kind}) for log in logs]
            cases = [(b, c, _scored(b, c)[0]) for b, c in zip(benches, configs, strict=True)]
            defaults = (bench.rows({"": default}, "")[0].gauc for bench, _, default in cases)
            yield [f"**{kind.upper()}**", *(f"{gauc:.4f}" for gauc in defaults)]
            for name, change in changes.items():
                yield [name, *(_change(b, c.changed(change), default) for b, c, default in cases)]

    print_table("Ablation", ["Change", *(log.name for log in logs)], rows())


def _change(bench: Bench, config: Config, default: Trial) -> str:
    gain = bench.rows({"changed": _scored(bench, config)[0], "": default}, "")[0].gain
    return f"{gain.gauc:+.4f} ± {gain.interval[1] - gain.gauc:.4f}"
