"""The peers' scores for the test split of a bench, calibrated on validation as dinflow's are."""

import tempfile
from collections.abc import Sequence

import numpy as np
import polars as pl

from benchmarks.harness import Setup
from benchmarks.peers.arrays import write_arrays
from benchmarks.peers.count_table import CountTable
from pipeline.config import Config
from pipeline.evaluation.blocks import Blocks, read_catalog, read_split, split_files
from pipeline.evaluation.metrics import weights_of
from pipeline.evaluation.scoring import questions_of, scored
from pipeline.records import BLOCK_SPLITS, TEST
from pipeline.runners.comparison import Bench, Trial
from pipeline.trainer.calibration import Calibration
from pipeline.trainer.stream.windows import WindowReader


def lightgbm(setup: Setup, bench: Bench, config: Config, seeds: Sequence[int]) -> list[Trial]:
    catalog = read_catalog(bench.examples_dir)
    train, validation, test = splits = [
        read_split(bench.examples_dir, split).join(catalog, on="item", maintain_order="left")
        for split in BLOCK_SPLITS
    ]
    table, both = CountTable(config, pl.concat(splits)), pl.concat([train, validation])

    def rows(impressions: pl.DataFrame, frozen_at: int, look_ahead: bool = False) -> pl.DataFrame:
        questions = questions_of(_as_blocks(impressions, bench), look_ahead)
        return table.rows(impressions, questions, frozen_at)

    learned = rows(both, test["time"].min())
    tables = {
        "train": learned[: len(train)],
        "validation": rows(validation, validation["time"].min()),
        "both": learned,
        "test": rows(test, test["time"].min(), look_ahead=True),
    }
    arrays = {name: each.to_numpy() for name, each in tables.items()}
    for name, split in (("train", train), ("validation", validation), ("both", both)):
        arrays[f"{name}_label"] = split["label"].to_numpy()
    with tempfile.TemporaryDirectory(dir=setup.folder) as scratch:
        np.savez(f"{scratch}/table.npz", names=learned.columns, **arrays)
        figures = setup.peer("lightgbm", scratch, *seeds)
        logits = [dict(np.load(f"{scratch}/logits-{seed}.npz")) for seed in seeds]
    blocks = _as_blocks(test, bench)
    answers = [_calibrated(each, validation) for each in logits]
    return [Trial(scored(blocks, questions_of(blocks), a), figures["seconds"]) for a in answers]


def deepctr(setup: Setup, bench: Bench, config: Config) -> tuple[Trial, dict[str, float]]:
    """Also its seconds of training, and its speed."""
    data = bench.data
    test = WindowReader(config, data.encoder).read(split_files(bench.examples_dir, TEST))
    splits = (data.train.windows(), [data.validation], test)
    with tempfile.TemporaryDirectory(dir=setup.folder) as scratch:
        files = [f"{scratch}/{name}.npz" for name in BLOCK_SPLITS]
        for windows, file in zip(splits, files, strict=True):
            write_arrays(config, data, windows, file)
        figures = setup.peer("deepctr", "quality", *files, f"{scratch}/logits.npz")
        score = _calibrated(dict(np.load(f"{scratch}/logits.npz")), data.validation.impressions)
    return Trial(pl.DataFrame({"score": score})), figures


def _as_blocks(impressions: pl.DataFrame, bench: Bench) -> Blocks:
    return Blocks(impressions, pl.DataFrame(), bench.data.validation.clock)


def _calibrated(logits: dict[str, np.ndarray], validation: pl.DataFrame) -> np.ndarray:
    label, weights = validation["label"].to_numpy(), weights_of(validation)
    fitted = Calibration().refitted(logits["validation"], label, weights)
    fitted = fitted.refitted(logits["learned"], label, weights, were_learned=True)
    return fitted.probability(logits["test"])
