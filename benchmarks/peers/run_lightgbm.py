"""LightGBM, in the peers' environment: `FOLDER SEED...`.

Validation chooses the settings and the number of trees, which are then grown on training and
validation together. For each seed it writes the logits of validation, from before and after
that, and of the test questions.
"""

import json
import sys
import time
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import lightgbm
import numpy as np

_FIXED = {"objective": "binary", "learning_rate": 0.05, "feature_fraction": 0.8, "verbose": -1}
_LEAVES, _ROWS_IN_A_LEAF = (15, 31, 127), (100, 500)
_CALENDAR = ("hour", "weekday", "age", "impressions")  # columns that drift, and may be left out
_MOST_TREES, _PATIENCE = 2000, 30


class Choice(NamedTuple):
    settings: dict[str, Any]
    columns: list[int]


class Trees:
    def __init__(self, folder: Path) -> None:
        self.arrays = dict(np.load(folder / "table.npz"))
        self.names = self.arrays["names"].tolist()

    def tuned(self) -> Choice:
        """First the columns, and then the trees' shape."""
        every = list(range(len(self.names)))
        steady = [n for n in every if not self.names[n].endswith(_CALENDAR)]
        usual = {"num_leaves": 31, "min_data_in_leaf": 100}
        columns = min(every, steady, key=lambda each: self._loss(Choice(usual, each)))
        shapes = [dict(zip(usual, each, strict=True)) for each in product(_LEAVES, _ROWS_IN_A_LEAF)]
        return min((Choice(shape, columns) for shape in shapes), key=self._loss)

    def stopped_early(self, choice: Choice, seed: int = 1) -> lightgbm.Booster:
        train, validation = (self._dataset(choice, split) for split in ("train", "validation"))
        stop = lightgbm.early_stopping(_PATIENCE, verbose=False)
        settings = _FIXED | choice.settings | {"seed": seed}
        return lightgbm.train(settings, train, _MOST_TREES, [validation], callbacks=[stop])

    def logits(self, choice: Choice, seed: int) -> dict[str, np.ndarray]:
        early, settings = self.stopped_early(choice, seed), _FIXED | choice.settings
        final = lightgbm.train(
            settings | {"seed": seed}, self._dataset(choice, "both"), early.best_iteration
        )
        return {
            name: trees.predict(self.arrays[split][:, choice.columns], raw_score=True)
            for name, split, trees in (
                ("validation", "validation", early),
                ("learned", "validation", final),
                ("test", "test", final),
            )
        }

    def _loss(self, choice: Choice) -> float:
        return self.stopped_early(choice).best_score["valid_0"]["binary_logloss"]

    def _dataset(self, choice: Choice, split: str) -> lightgbm.Dataset:
        categories = [self.names[column].endswith("category") for column in choice.columns]
        return lightgbm.Dataset(
            self.arrays[split][:, choice.columns],
            self.arrays[f"{split}_label"],
            categorical_feature=np.flatnonzero(categories).tolist(),
        )


def main(folder: Path, seeds: list[int]) -> None:
    trees = Trees(folder)
    choice, started = trees.tuned(), time.perf_counter()
    for seed in seeds:
        np.savez(folder / f"logits-{seed}.npz", **trees.logits(choice, seed))
    seconds = (time.perf_counter() - started) / len(seeds)
    print(json.dumps(choice.settings | {"columns": len(choice.columns), "seconds": seconds}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), list(map(int, sys.argv[2:])))
