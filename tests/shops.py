"""A small simulated shop, and dinflow as a subprocess."""

import subprocess
import sys
from pathlib import Path

import polars as pl
import yaml
from sklearn.metrics import roc_auc_score

from pipeline.simulator import SHOP_CONFIG, Shop, simulate


def write_config(folder: Path, **sections) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    small = {"model": {"kind": "base"}, "training": {"epochs": 2}}
    file = folder / "shop.yaml"
    file.write_text(yaml.safe_dump(yaml.safe_load(SHOP_CONFIG) | small | sections))
    return file


def write_log(folder: Path, share: float = 1.0) -> None:
    """The log as it stood when that share of its impressions had been made."""
    log = simulate(Shop(users=800, items=300))
    log.write(folder)
    early = pl.col("timestamp") <= pl.col("timestamp").quantile(share)
    log.impressions.filter(early).write_csv(folder / "impressions.csv")


def dinflow(*arguments, status: int = 0) -> subprocess.CompletedProcess:
    command = [sys.executable, "-m", "pipeline.cli", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == status, done.stderr
    return done


def sklearn_gauc(scores: pl.DataFrame) -> float:
    users = [rows for rows in scores.partition_by("user") if rows["label"].n_unique() == 2]
    weighted = sum(len(rows) * roc_auc_score(rows["label"], rows["score"]) for rows in users)
    return weighted / sum(map(len, users))
