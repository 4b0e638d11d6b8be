"""Random logs in the benchmarks' reference shape. Their labels carry only an item signal."""

from pathlib import Path

import numpy as np
import polars as pl

from pipeline.config import Config, load_config
from pipeline.simulator import DAY, START

ITEMS, CATEGORIES, ZIPF = 500_000, 5000, 1.1
HISTORY, CLICK_RATE, DAYS = 50, 0.1, 10
_CONFIG = """\
name: reference
data:
  impressions: impressions.csv
  behaviors: behaviors.csv
  items: items.csv
  columns: {user: user, item: item, time: time, label: label}
  max_events: 50
features:
  category: {of: item}
model: {kind: din, history_length: 50}
training: {batch_size: 2048, epochs: 1}
"""


def write_reference_log(folder: Path, impressions: int, per_user: int = 40) -> Config:
    """Users with `per_user` impressions each, and earlier events for a mean history of 29.

    Events come in sessions of about six. With `per_user=1` no two rows share a history.
    """
    if not (folder / "config.yaml").exists():
        random = np.random.default_rng(impressions + per_user)
        users = impressions // per_user
        user = np.repeat(np.arange(users), per_user)
        item = popular_items(random, len(user))
        appeal = random.choice([0.4, 1.6], ITEMS)
        chance = appeal[item] * CLICK_RATE / appeal[item].mean()
        shown = pl.DataFrame(
            {
                "user": user,
                "item": item,
                "time": START + random.integers(DAYS * DAY, size=len(user)),
                "label": (random.random(len(user)) < chance).astype(np.int8),
            }
        )
        clicks = shown.filter(label=1).select("user", "item", pl.col("time") + 1000)
        earlier = _earlier_events(random, users, mean=37 if per_user > 1 else 41)
        folder.mkdir(parents=True, exist_ok=True)
        shown.write_csv(folder / "impressions.csv")
        pl.concat([earlier, clicks]).write_csv(folder / "behaviors.csv")
        items = {"item": np.arange(ITEMS), "category": random.integers(CATEGORIES, size=ITEMS)}
        pl.DataFrame(items).write_csv(folder / "items.csv")
        (folder / "config.yaml").write_text(_CONFIG)
    return load_config(folder / "config.yaml")


def popular_items(random: np.random.Generator, count: int) -> np.ndarray:
    weights = np.cumsum(np.arange(1.0, ITEMS + 1) ** -ZIPF)
    return np.searchsorted(weights, random.random(count) * weights[-1])


def _earlier_events(random: np.random.Generator, users: int, mean: float) -> pl.DataFrame:
    user = np.repeat(np.arange(users), np.minimum(random.geometric(1 / mean, users), HISTORY))
    pause = np.where(random.random(len(user)) < 1 / 6, 7_200_000, 0)
    gaps = random.integers(1000, 120_000, len(user)) + pause
    events = pl.DataFrame({"user": user, "item": popular_items(random, len(user)), "time": gaps})
    return events.with_columns(time=START - pl.col("time").cum_sum().over("user"))
