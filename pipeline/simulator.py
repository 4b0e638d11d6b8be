"""A seeded shop whose visitors have sessions and drifting interests, for demos and benchmarks.

Each visit has an intent: one category. It is often the one that follows the previous visit's
intent (phones, then cases), so the order of visits matters. A visitor is likelier to click an
item of the intent, of a lasting favourite category, or of the category they have just clicked.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

DAY = 86_400_000
START = 1_767_225_600_000  # 2026-01-01
SHOP_CONFIG = """\
name: shop
data:
  impressions: impressions.csv
  items: items.csv
  users: users.csv
  columns: {user: user_id, item: item_id, time: timestamp, label: clicked}
features:
  category: {of: item}
  tags: {of: item, separator: "|", in_history: false}
  price: {of: item, type: number}
  segment: {of: user}
  page: {of: context}
model: {kind: dsin}
"""
_FAVOURITES = 2
_PAGES = np.array(["home", "search", "cart"])
_PAGE_EFFECTS = np.array([0.0, 0.4, -0.4])


@dataclass(frozen=True)
class Shop:
    """The simulator's settings. Effects are on the logit of a click."""

    users: int = 1500
    items: int = 2000
    categories: int = 20
    days: int = 14
    visits: float = 5  # mean for a user
    visit_length: float = 8  # mean impressions in a visit
    zipf: float = 1.1
    newcomers: float = 0.2  # share of users and of items that arrive after the first day
    drift: float = 0.6  # chance that a visit's intent follows from the previous one
    base_logit: float = -2.6
    item_effect: float = 0.5
    intent_effect: float = 2.0
    favourite_effect: float = 1.0
    last_click_effect: float = 1.0
    seed: int = 1


@dataclass(frozen=True)
class SimulatedLog:
    impressions: pl.DataFrame  # user_id, item_id, timestamp, page, clicked, true_probability
    items: pl.DataFrame  # item_id, category, tags, price
    users: pl.DataFrame  # user_id, segment

    def write(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for name in ("impressions", "items", "users"):
            getattr(self, name).write_csv(folder / f"{name}.csv")


def simulate(shop: Shop) -> SimulatedLog:
    random = np.random.default_rng(shop.seed)
    favourites = random.integers(shop.categories, size=(shop.users, _FAVOURITES))
    visitor, visit_start = _visits(shop, random)
    intent, earlier_intent = _intents(shop, random, visitor, favourites)

    lengths = 1 + random.poisson(shop.visit_length - 1, len(visitor))
    visit = np.repeat(np.arange(len(visitor)), lengths)
    position = _positions(visit)
    elapsed = np.cumsum(random.integers(2_000, 60_000, len(visit)))
    time = visit_start[visit] + elapsed - elapsed[np.arange(len(visit)) - position]
    user = visitor[visit]

    # The shop shows a mix: the intent, the last visit's intent, favourites, and anything else.
    offers = [
        intent[visit],
        earlier_intent[visit],
        favourites[user, random.integers(_FAVOURITES, size=len(visit))],
        random.integers(shop.categories, size=len(visit)),
    ]
    category = np.choose(random.choice(4, len(visit), p=[0.25, 0.15, 0.15, 0.45]), offers)
    item = _popular_items(shop, random, category, time)
    price = np.round(random.lognormal(3, 0.8, shop.items), 2)
    appeal = random.normal(0, shop.item_effect, shop.items) - 0.3 * (np.log(price) - 3)
    page = random.integers(len(_PAGES), size=len(visit))
    logit = (
        shop.base_logit
        + appeal[item]
        + _PAGE_EFFECTS[page]
        + shop.intent_effect * (category == intent[visit])
        + shop.favourite_effect * (favourites[user] == category[:, None]).any(axis=1)
    )
    clicked, probability = _clicks(shop, random, logit, visit, position, category)

    impressions = pl.DataFrame(
        {
            "user_id": _ids("u", user),
            "item_id": _ids("i", item),
            "timestamp": time,
            "page": pl.Series(_PAGES).gather(page),
            "clicked": clicked.astype(np.int8),
            "true_probability": probability.astype(np.float32),
        }
    )
    every_item = np.arange(shop.items)
    tags = [_ids("t", random.integers(12, size=shop.items)) for _ in range(2)]
    items = {
        "item_id": _ids("i", every_item),
        "category": _ids("c", every_item % shop.categories),
        "tags": tags[0] + "|" + tags[1],
        "price": price,
    }
    users = {
        "user_id": _ids("u", np.arange(shop.users)),
        "segment": _ids("s", favourites[:, 0] % 4),
    }
    in_span = impressions.filter(pl.col("timestamp") < START + shop.days * DAY)
    return SimulatedLog(
        in_span.sort("timestamp", maintain_order=True), pl.DataFrame(items), pl.DataFrame(users)
    )


def _ids(prefix: str, numbers: np.ndarray) -> pl.Series:
    return prefix + pl.Series(numbers).cast(pl.String)


def _positions(group: np.ndarray) -> np.ndarray:
    """Each element's place within its run of a sorted array."""
    return np.arange(len(group)) - np.searchsorted(group, group)


def _arrivals(shop: Shop, random: np.random.Generator, count: int) -> np.ndarray:
    is_new = random.random(count) < shop.newcomers
    return START + is_new * random.integers(shop.days * DAY, size=count)


def _visits(shop: Shop, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Each visit's user and start, sorted by both."""
    end = START + shop.days * DAY
    arrival = _arrivals(shop, random, shop.users)
    activity = random.gamma(4, 1 / 4, shop.users) * (end - arrival) / (end - START)
    visits = 1 + random.poisson((shop.visits - 1) * activity / activity.mean())
    visitor = np.repeat(np.arange(shop.users), visits)
    start = random.integers(arrival[visitor], end)
    return visitor, start[np.lexsort((start, visitor))]


def _intents(
    shop: Shop, random: np.random.Generator, visitor: np.ndarray, favourites: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each visit's intent, and that of the user's previous visit."""
    successor = random.permutation(shop.categories)
    intent, earlier = random.integers(shop.categories, size=(2, len(visitor)))
    intent = np.where(random.random(len(visitor)) < 0.3, favourites[visitor, 0], intent)
    drifts = random.random(len(visitor)) < shop.drift
    ordinal = _positions(visitor)
    for step in range(1, ordinal.max() + 1):
        visits = np.flatnonzero(ordinal == step)
        earlier[visits] = intent[visits - 1]
        intent[visits] = np.where(drifts[visits], successor[earlier[visits]], intent[visits])
    return intent, earlier


def _popular_items(
    shop: Shop, random: np.random.Generator, category: np.ndarray, time: np.ndarray
) -> np.ndarray:
    """An item of each category, long-tailed, and on sale at that time."""
    weights = np.cumsum(np.arange(1.0, shop.items // shop.categories + 1) ** -shop.zipf)
    rank = np.searchsorted(weights, random.random(len(category)) * weights[-1])
    item = rank * shop.categories + category
    on_sale = _arrivals(shop, random, shop.items)[item] <= time
    return np.where(on_sale, item, category)


def _clicks(
    shop: Shop,
    random: np.random.Generator,
    logit: np.ndarray,
    visit: np.ndarray,
    position: np.ndarray,
    category: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Plays all visits at once, one impression at a time."""
    clicked, probability = np.zeros(len(visit), bool), np.zeros(len(visit))
    last_clicked = np.full(visit[-1] + 1, -1)
    for step in range(position.max() + 1):
        rows = np.flatnonzero(position == step)
        again = shop.last_click_effect * (last_clicked[visit[rows]] == category[rows])
        probability[rows] = 1 / (1 + np.exp(-logit[rows] - again))
        hits = rows[random.random(len(rows)) < probability[rows]]
        clicked[hits] = True
        last_clicked[visit[hits]] = category[hits]
    return clicked, probability
