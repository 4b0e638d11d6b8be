"""A small log with odd ids, broken prices, kinds of event, and every type of feature."""

from pathlib import Path

import numpy as np
import polars as pl

from pipeline.simulator import START, Shop, simulate

ODD_IDS = ["007", "7", "1e5", "NA", "0", "-1", "1234567890123456789", "1234567890123456788"]
ODD_IDS += ["商品", "a,b", "a\nb", "a b"]
NOW = START + 20 * 86_400_000
CONFIG = """
name: awkward
data:
  impressions: impressions.parquet
  behaviors: behaviors.parquet
  items: items.csv
  users: users.csv
  columns: {user: user_id, item: item_id, time: timestamp, label: clicked, kind: action}
  event_kinds: true
features:
  category: {of: item}
  tags: {of: item, separator: "|"}
  price: {of: item, type: number}
  segment: {of: user}
  Page: {of: context}
  depth: {of: context, type: number}
model: {mlp: [32, 16], attention: [16, 8], embedding: 8}
training: {epochs: 2, batch_size: 256, learning_rate: 0.005}
"""


def write_awkward_log(folder: Path) -> Path:
    log = simulate(Shop(users=500, items=400, categories=len(ODD_IDS)))
    odd = pl.col("item_id").replace({f"i{n}": name for n, name in enumerate(ODD_IDS)})
    shown = log.impressions.with_columns(odd, depth=(pl.col("timestamp") % 7).cast(pl.Float64))
    shown.write_parquet(folder / "impressions.parquet")

    later = pl.col("timestamp") + 500
    action = pl.when(later % 3 == 0).then(pl.lit("buy")).otherwise(pl.lit("view"))
    events = shown.filter(clicked=1).select("user_id", "item_id", later, action=action)
    never_shown = {
        "user_id": [f"u{n}" for n in range(9)],
        "item_id": "hidden",
        "timestamp": START + 1,
        "action": "view",
    }
    pl.concat([events, pl.DataFrame(never_shown)], how="vertical_relaxed").write_parquet(
        folder / "behaviors.parquet"
    )

    prices = ["", "NaN", "inf", *log.items["price"][3:].cast(pl.String)]
    items = log.items.with_columns(odd, price=pl.Series(prices))
    extra = {
        "item_id": ["hidden", "unsold"],
        "category": ["only in histories", "c1"],
        "tags": ["", "t1|t2"],
        "price": "5",
    }
    pl.concat([items, pl.DataFrame(extra)]).write_csv(folder / "items.csv")
    log.users.write_csv(folder / "users.csv")
    (folder / "config.yaml").write_text(CONFIG)
    return folder / "config.yaml"


def request(items, history=(), width=0, user="u1"):
    """`history` holds (item, seconds ago). It is padded to `width` with junk."""
    events = [(item, NOW - 1000 * ago) for item, ago in history]
    events += [("i20", -5)] * (width - len(events))

    def text(values):
        return np.array([[value.encode() for value in values]], object).reshape(1, -1)

    return {
        "user": text([user])[0],
        "time": np.array([NOW]),
        "segment": text(["s1"])[0],
        "history_item": text([item for item, _ in events]),
        "history_kind": text(["view"] * len(events)),
        "history_time": np.array([[time for _, time in events]], np.int64),
        "history_length": np.array([len(history)]),
        "item": text(items),
        "Page": text(["home"] * len(items)),
        "depth": np.ones((1, len(items)), np.float32),
    }
