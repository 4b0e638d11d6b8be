"""A whole run, as the log grows and as it gathers on one user."""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path

import polars as pl
import yaml

from benchmarks.harness import Setup, dinflow, print_table
from benchmarks.logs import write_reference_log


def scale(setup: Setup) -> None:
    def rows() -> Iterator[list[str]]:
        files = {f"{n // 10**6}M": (n, _fresh(setup, f"scale-{n}", n)) for n in (10**6, 10**7)}
        files["1M, all one user's"] = (10**6, _one_user(_fresh(setup, "one-user", 10**6)))
        for name, (impressions, file) in files.items():
            run = dinflow("run", file, "--json")
            seconds = json.loads(run.output)["seconds"]
            parts = (
                seconds[n] for n in ("ClickLogExampleGen", "Transform", "Trainer", "Evaluator")
            )
            per_impression = f"{run.seconds / impressions * 1e6:.0f}"
            totals = [f"{run.seconds:.0f}", per_impression, f"{run.peak_gib:.1f}"]
            yield [name, *totals, *(f"{part:.0f}" for part in parts)]

    header = [
        "Impressions",
        "Run, s",
        "µs each",
        "Peak GiB",
        "Ingest",
        "Transform",
        "Train",
        "Evaluate",
    ]
    print_table("A whole run of DSIN, with one epoch", header, rows())


def _one_user(file: Path) -> Path:
    tree = yaml.safe_load(file.read_text())
    for role in ("impressions", "behaviors"):
        source, copy = tree["data"][role], file.with_name(f"{role}.csv")
        pl.read_csv(source["path"]).with_columns(user=0).write_csv(copy)
        source["path"] = str(copy)
    file.write_text(yaml.safe_dump(tree))
    return file


def _fresh(setup: Setup, name: str, impressions: int) -> Path:
    """A config for the reference log, with an empty work folder."""
    config = write_reference_log(setup.folder / f"{impressions}-40", impressions)
    folder = setup.folder / name
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    tree = config.changed({"workdir": "runs", "model.kind": "dsin"})
    file = folder / "config.yaml"
    file.write_text(yaml.safe_dump(tree.model_dump(mode="json", exclude_unset=True)))
    return file
