"""Simulated logs with late purchases, with a position that bends clicks, and with churn."""

from pathlib import Path

import numpy as np
import polars as pl
import yaml
from scipy.special import expit

from pipeline.config import Config, load_config
from pipeline.simulator import DAY, SHOP_CONFIG, START, Shop, simulate

_COLUMNS = {"user": "user_id", "item": "item_id", "time": "timestamp", "label": "clicked"}
_PAGE = 10


class LatePurchases:
    """A shop in which a click may lead to a purchase within three days, later if it is dear."""

    def __init__(self, folder: Path, shop: Shop) -> None:
        log, random = simulate(shop), np.random.default_rng(shop.seed)
        log.write(folder)
        items = log.items.select(
            "item_id", dear=pl.col("price").log() - 3, pull=random.normal(0, 0.5, shop.items)
        )
        rows = log.impressions.with_row_index("id").join(items, on="item_id", maintain_order="left")
        chance = expit((rows["pull"] - 0.6 * rows["dear"] - 1).to_numpy()) * rows["clicked"]
        days = 3 * random.beta(2, 2 * np.exp(-rows["dear"].to_numpy()))
        self.folder = folder
        self.rows = rows.drop("dear", "pull").with_columns(
            bought=random.random(len(rows)) < chance.to_numpy(),
            bought_at=pl.col("timestamp") + (days * DAY).astype(np.int64),
        )
        settings = yaml.safe_load(SHOP_CONFIG)
        settings["data"]["columns"] = _COLUMNS | {"label": None, "impression": "id"}
        buy = {"events": "orders.csv", "window": "3d", "after": "click", "weight": 10}
        settings["objectives"] = {"click": {"column": "clicked"}, "buy": buy}
        self.config = _written(folder, settings)

    def export(self, days: int) -> None:
        """The two logs as they stood after that many days."""
        is_past = pl.col("timestamp") < START + days * DAY
        shown = self.rows.drop("bought", "bought_at").filter(is_past)
        shown.write_csv(self.folder / "impressions.csv")
        orders = self.rows.filter("bought").select("id", timestamp="bought_at").filter(is_past)
        orders.write_csv(self.folder / "orders.csv")


def write_ranked_pages(folder: Path, pages: int, seed: int = 1) -> Config:
    """An older model orders each page, by an item's appeal and by a bias of its own.

    A click needs a look, which is rarer further down, and then `relevance`.
    """
    random, users, items, kinds = np.random.default_rng(seed), pages // 8, 400, 8
    user = np.repeat(random.integers(users, size=(pages, 1)), _PAGE, axis=1)
    item = random.random((pages, items)).argpartition(_PAGE)[:, :_PAGE]
    appeal, bias = random.normal(0, 0.6, (2, items))
    relevance = expit(appeal[item] + 1.2 * (item % kinds == user % kinds) - 0.5)
    old_score = 0.3 * appeal[item] + bias[item] + random.normal(0, 0.5, item.shape)
    position = 1 + (-old_score).argsort().argsort()
    time = np.repeat(START + random.integers(14 * DAY, size=pages), _PAGE)
    log = {"user_id": user, "item_id": item, "timestamp": time, "slot": position}
    log |= {"clicked": random.random(item.shape) < relevance / position**0.7}
    log |= {"relevance": relevance, "category": item % kinds, "segment": user % kinds}
    folder.mkdir(parents=True, exist_ok=True)
    pl.DataFrame({name: each.ravel() for name, each in log.items()}).write_csv(folder / "log.csv")
    data = {"impressions": "log.csv", "columns": _COLUMNS | {"position": "slot"}}
    features = {"category": {"of": "item"}, "segment": {"of": "user"}}
    return _written(folder, {"name": "pages", "data": data, "features": features})


def write_churning_catalog(folder: Path, impressions: int, seed: int = 1) -> Config:
    """Each item is shown for two days. A few hidden traits decide its appeal, and whom it suits.

    Its `picture` is a noisy mixture of those, off centre as real embeddings are. A part of the
    appeal is in no picture.
    """
    random, days, traits, size = np.random.default_rng(seed), 20, 6, 32
    users, items = impressions // 80, impressions // 100
    trait, taste = random.normal(size=(items, traits)), random.normal(size=(users, traits))
    appeal = 0.8 * trait[:, 0] + random.normal(0, 0.4, items)
    user, item = random.integers(users, size=impressions), random.integers(items, size=impressions)
    day = (days + 2) * item / items - 2 * random.random(impressions)
    logit = appeal[item] + 0.3 * np.sum(trait[item] * taste[user], axis=1) - 1
    log = pl.DataFrame(
        {
            "user_id": user,
            "item_id": item,
            "timestamp": START + (day * DAY).astype(np.int64),
            "clicked": random.random(impressions) < expit(logit),
        }
    )
    picture = trait @ random.normal(size=(traits, size)) + random.normal(2, 1, (items, size))
    folder.mkdir(parents=True, exist_ok=True)
    log.filter(pl.Series((day >= 0) & (day < days))).write_csv(folder / "log.csv")
    catalog = pl.DataFrame({"item_id": np.arange(items), "picture": picture})
    catalog.write_parquet(folder / "items.parquet")
    data = {"impressions": "log.csv", "items": "items.parquet", "columns": _COLUMNS}
    features = {"picture": {"of": "item", "type": "vector"}}
    return _written(folder, {"name": "churn", "data": data, "features": features})


def _written(folder: Path, settings: dict) -> Config:
    (folder / "config.yaml").write_text(yaml.safe_dump(settings, sort_keys=False))
    return load_config(folder / "config.yaml")
