"""Simulated shops of some 300,000 impressions, whose clicks follow visits and their order."""

from collections.abc import Iterator
from pathlib import Path

from pipeline.config import Config, load_config
from pipeline.simulator import SHOP_CONFIG, Shop, simulate

# No default was chosen on these.
SHOPS = {
    "shop-a": Shop(
        users=6000, items=8000, categories=40, visits=7, visit_length=7, drift=0.8, seed=11
    ),
    "shop-b": Shop(
        users=8000,
        items=6000,
        categories=25,
        visit_length=7.5,
        drift=0.75,
        base_logit=-2.7,
        intent_effect=2.3,
        last_click_effect=1.2,
        seed=13,
    ),
}


def write_shops(parent: Path) -> Iterator[Config]:
    for name, shop in SHOPS.items():
        folder = parent / name
        simulate(shop).write(folder)
        (folder / "config.yaml").write_text(SHOP_CONFIG)
        yield load_config(folder / "config.yaml").changed({"name": name, "data.event_kinds": True})
