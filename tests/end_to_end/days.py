"""A shop whose log folder gains a file each day."""

from datetime import date, timedelta
from pathlib import Path

import polars as pl
import yaml

from pipeline.config import Config, load_config
from pipeline.simulator import DAY, SHOP_CONFIG, START, Shop, simulate
from tests.shops import write_config


class Days:
    def __init__(self, folder: Path, shop: Shop, **sections) -> None:
        log = simulate(shop)
        log.write(folder)
        self.folder, self.log = folder, log.impressions
        (folder / "logs").mkdir()
        split = {"train": "30d", "validation": "1d", "test": "1d"}
        data = yaml.safe_load(SHOP_CONFIG)["data"] | {"impressions": "logs", "split": split}
        self.file = write_config(folder, data=data, **sections)
        self.config = load_config(self.file)

    def arrive(self, *days: int, scrambled: bool = False) -> None:
        for day in days:
            rows = self.log.filter((pl.col("timestamp") - START) // DAY == day)
            if scrambled:
                rows = rows.with_columns(pl.col("clicked").shuffle(seed=0))
            rows.write_csv(self.folder / f"logs/day-{day}.csv")

    def excluding(self, day: int) -> Config:
        start = date(2026, 1, 1) + timedelta(day)
        period = {"start": str(start), "end": str(start + timedelta(1))}
        return self.config.changed({"data.exclude": [period]})
