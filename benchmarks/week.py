"""A week on the HTTP service, whose own log trains each night's model."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import polars as pl

from benchmarks.harness import Setup, print_table
from benchmarks.served_shop import DAYS_BEFORE, first_model
from benchmarks.visitors import serving
from pipeline import api
from pipeline.config import Config
from pipeline.ingestion.served.journal import ServedLog
from pipeline.registry.versions import find_version
from pipeline.simulator import DAY, START


class Day(NamedTuple):
    served_by: int
    click_rate: float
    calibration: float  # of what was served, at the logged positions
    status: str  # of that night's run


def week(setup: Setup) -> None:
    folder = setup.folder / "week"
    rows = (
        [v, f"{rate:.4f}", f"{ratio:.3f}", s] for v, rate, ratio, s in week_on_the_service(folder)
    )
    print_table("A week", ["Version", "Click rate", "Calibration", "That night's run"], rows)


def week_on_the_service(folder: Path, kind: str = "dsin") -> Iterator[Day]:
    visitors, config = first_model(folder, kind)
    with serving(visitors.config_file) as (_, _, url):
        for day in range(DAYS_BEFORE, DAYS_BEFORE + 7):
            visitors.spend(day, url)
            shown = ServedLog(config).impressions(START // DAY + day)
            clicks, version = shown["label"].count(), shown["version"][-1]
            promised = sum(_promised(config, rows) for rows in shown.partition_by("version"))
            # The data gate would refuse the first day, on which the click rate jumps.
            night = config.changed({"gate.accept_changes": day == DAYS_BEFORE})
            yield Day(version, clicks / len(shown), promised / clicks, api.run(night).status)


def _promised(config: Config, shown: pl.DataFrame) -> float:
    manifest = find_version(config, shown["version"][0]).manifest
    assert manifest
    assert manifest.slots
    return shown["chance"].to_numpy() @ manifest.slots.at("click", shown["position"].to_numpy())
