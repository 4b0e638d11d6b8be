"""Simulated shops of some 150,000 impressions, whose clicks follow visits and their order."""

from collections.abc import Iterator
from pathlib import Path

from pipeline.config import Config, load_config
from pipeline.simulator import SHOP_CONFIG, Shop, simulate

# No default was chosen on these.
SHOPS = {
    "shop-a": Shop(
        users=3000, items=4000, categories=16, visits=7, visit_length=7, drift=0.8, seed=31
    ),
    "shop-b": Shop(
        users=3500,
        items=2500,
        categories=24,
        visit_length=9,
        drift=0.5,
        base_logit=-2.9,
        item_effect=0.7,
        intent_effect=2.3,
        last_click_effect=1.2,
        seed=33,
    ),
}


def write_shops(parent: Path) -> Iterator[Config]:
    for name, shop in SHOPS.items():
        folder = parent / name
        simulate(shop).write(folder)
        (folder / "config.yaml").write_text(SHOP_CONFIG)
        yield load_config(folder / "config.yaml").changed({"name": name, "data.event_kinds": True})
