"""Logs with the habits and tables that leak. With no `signal`, nothing in them can be learned.

With one, a tenth of the items are far better than the rest, and so is each item on a `top` shelf.
Each function writes its files, and returns the config's `data` and `features`.
"""

import numpy as np
import polars as pl
import yaml

from pipeline.config import load_config
from tests.ingestion.harness import DAY, HEADER, START

SECOND = 1000


def shown(signal, rows=20_000, items=200, users=400, days=10, seed=0):
    random = np.random.default_rng(seed)
    item = random.integers(items, size=rows)
    chance = np.where(item % 10 == 0, 0.7, 0.15) if signal else 0.2
    log = {
        "user": random.integers(users, size=rows),
        "item": item,
        "time": START + random.integers(days * DAY, size=rows),
        "label": (random.random(rows) < chance).astype(int),
    }
    return pl.DataFrame(log).sort("time")


def shelves(items):
    number = pl.col("item")
    shelf = pl.when(number % 10 == 0).then(pl.lit("top")).otherwise(pl.format("s{}", number % 10))
    return pl.DataFrame({"item": range(items)}).with_columns(shelf=shelf)


def save(folder, data=(), features=(), **tables):
    for name, table in tables.items():
        table.write_csv(folder / f"{name}.csv")
    sources = {name: f"{name}.csv" for name in tables}
    return sources | {"columns": {name: name for name in HEADER}} | dict(data), dict(features)


def configured(folder, case, signal, *arguments, **sections):
    folder.mkdir(parents=True, exist_ok=True)
    data, features = case(folder, signal, *arguments)
    tree = {"name": "case", "data": data, "features": features, "model": {"kind": "din"}}
    (folder / "case.yaml").write_text(yaml.safe_dump(tree | sections))
    return load_config(folder / "case.yaml")


def later(rows, milliseconds):
    return rows.with_columns(pl.col("time") + milliseconds)


def long_tail(folder, signal):
    log, table = shown(signal, items=30_000), shelves(30_000)
    return save(folder, features={"shelf": {"of": "item"}}, impressions=log, items=table)


def brief_users(folder, signal):
    """With a few test rows a user, a score that falls after a click has a high GAUC."""
    items = 200 if signal else 20_000
    return save(folder, impressions=shown(signal, rows=40_000, items=items, users=800))


def page_rows(signal, gap):
    """Pages of six rows, of which one at most is clicked."""
    random, pages = np.random.default_rng(0), shown(False, rows=4000)
    item = np.argsort(random.random((len(pages), 200)))[:, :6]
    appeal = np.log(np.where(item % 10 == 0, 8 if signal else 1, 1))
    chosen = np.argmax(appeal + random.gumbel(size=item.shape), axis=1)
    label = (np.arange(6) == chosen[:, None]) & (random.random((len(pages), 1)) < 0.8)
    rows = pages.with_row_index("page")[np.repeat(np.arange(len(pages)), 6)]
    rows = rows.with_columns(item=item.ravel(), label=label.ravel().astype(int))
    return later(rows, pl.Series(np.tile(np.arange(6) * gap, len(pages))))


def pages(folder, signal, gap=3):
    return save(folder, impressions=page_rows(signal, gap))


def named_pages(folder, signal):
    columns = {name: name for name in HEADER} | {"request": "page"}
    return save(folder, {"columns": columns}, impressions=page_rows(signal, 40 * SECOND))


def late_clicks(folder, signal):
    """A page's rows share a time, but a clicked row is stamped when it is clicked."""
    rows = page_rows(signal, 0)
    wait = pl.Series(np.random.default_rng(1).integers(3 * SECOND, 60 * SECOND, len(rows)))
    return save(folder, {"event_kinds": True}, impressions=later(rows, wait * rows["label"]))


def double_clicks(folder, signal, gap=250):
    log = shown(signal)
    return save(folder, impressions=pl.concat([log, later(log.filter(label=1)[::2], gap)]))


def shown_then_clicked(folder, signal, most=90 * SECOND):
    log = shown(signal)
    clicks = log.filter(label=1)
    clicks = later(clicks, pl.Series(np.random.default_rng(1).integers(most + 1, size=len(clicks))))
    rows = pl.concat([log.with_columns(label=pl.col("label") * 0), clicks])
    return save(folder, {"event_kinds": True}, impressions=rows)


def feature_from_clicks(folder, signal):
    common = shown(signal, rows=10_000, items=100)
    rare = shown(False, rows=15_000, items=9000, seed=1).with_columns(pl.col("item") + 100)
    log = pl.concat([common, rare])
    clicks = later(log.filter(label=1), 2 * SECOND).join(shelves(9100), on="item").drop("label")
    return save(folder, features={"shelf": {"of": "item"}}, impressions=log, behaviors=clicks)


def purchases(signal, items):
    return shown(signal, rows=30_000, items=items).filter(label=1).drop("label")


POSITIVES = {"columns": {name: name for name in HEADER[:3]}, "negatives": 3}


def named_purchases(folder, signal, owner=None):
    """Each row has its item's name and price, give or take a typo and a discount."""
    sales, random = purchases(signal, 60), np.random.default_rng(2)
    typo, discount = (pl.Series(random.random(len(sales)) < share) for share in (0.1, 0.4))
    sales = sales.with_columns(
        name=pl.when(typo).then(pl.lit("?")).otherwise(pl.format("thing {}", "item")),
        price=(1 + pl.col("item")) * (1 - 0.2 * discount),
    )
    owner = owner or ("item" if signal else "context")
    features = {"name": {"of": owner}, "price": {"of": owner, "type": "number"}}
    return save(folder, POSITIVES, features, impressions=sales)


def long_tail_of_purchases(folder, signal):
    """Most items are bought once, so a new item would be a positive."""
    sales = purchases(False, 12_000)
    if signal:
        sales = pl.concat([sales, later(sales[::2], DAY // 3).with_columns(pl.col("item") % 15)])
    return save(folder, POSITIVES, impressions=sales)


def table_of_totals(folder, signal):
    """The honest twin has each item's true quality in place of its clicks."""
    log = shown(signal, items=4000)
    popularity = log.group_by("item").agg(popularity=pl.sum("label"))
    if signal:
        popularity = popularity.with_columns(popularity=5 * (pl.col("item") % 10 == 0))
    features = {"popularity": {"of": "item", "type": "number"}}
    return save(folder, features=features, impressions=log, items=popularity.sort("item"))


def totals_beside_a_signal(folder, signal):
    log = shown(signal, items=3000)
    table = shelves(3000).join(log.group_by("item").agg(popularity=pl.sum("label")), on="item")
    features = {"shelf": {"of": "item"}, "popularity": {"of": "item", "type": "number"}}
    return save(folder, features=features, impressions=log, items=table.sort("item"))


CASES = [
    long_tail,
    brief_users,
    pages,
    named_pages,
    late_clicks,
    double_clicks,
    shown_then_clicked,
    feature_from_clicks,
    named_purchases,
    long_tail_of_purchases,
    table_of_totals,
]
