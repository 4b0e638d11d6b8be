"""Columns that know what no request can are refused by name, and strong honest ones are not."""

import numpy as np
import polars as pl
import pytest

from pipeline.cli.init import init
from pipeline.config import load_config
from pipeline.evaluation.data_gate.fitness import unfit
from tests.ingestion.harness import DAY, START, run
from tests.leaks import logs
from tests.leaks.logs import configured, save, shown

label, time = pl.col("label"), pl.col("time")
noise = pl.int_range(pl.len()).hash(5) % 1000 / 1000


def leaks(folder, features, data=(), **tables):
    config = configured(folder, lambda *_: save(folder, data, features, **tables), False)
    return {leak.feature: leak for leak in run(config, partitions=2).summary.leaks}


TOTALS = {
    "clicks": label.sum(),
    "rate": label.mean(),
    "bucket": (label.sum() + 1).log(2).floor(),
    "lately": label.filter(time > START + 8 * DAY).sum(),
    "last_click": time.filter(label == 1).max() - START,
    "among_others": label.sum() + pl.first("time") % 3,
}


@pytest.mark.parametrize("signal", [False, True])
@pytest.mark.parametrize("owner", ["item", "user"])
def test_totals_in_a_table(tmp_path, owner, signal):
    log = shown(signal, items=4000, users=4000)
    table = log.group_by(owner).agg(**TOTALS, views=pl.len())
    table = table.with_columns(quality=pl.col(owner) % 10 == 0, code=pl.col(owner) % 700)
    features = {name: {"of": owner, "type": "number"} for name in [*TOTALS, "views"]}
    features |= {name: {"of": owner} for name in ("quality", "code")}
    found = leaks(tmp_path, features, impressions=log, **{f"{owner}s": table})
    assert found.keys() - {"among_others"} == TOTALS.keys() - {"among_others"}
    assert "among_others" in found or signal  # real differences can hide a noisy total
    assert "worked out from the clicks" in found["clicks"].message


@pytest.mark.parametrize(("items", "owner"), [(150, "item"), (150, "context"), (10**6, "item")])
def test_totals_that_were_joined_into_the_log(tmp_path, items, owner):
    log = shown(False, items=items).with_columns(total=label.sum().over("item"))
    assert list(leaks(tmp_path, {"total": {"of": owner, "type": "number"}}, impressions=log)) == [
        "total"
    ]


@pytest.mark.parametrize("owner", ["item", "user"])
def test_totals_of_a_few_common_ids_and_many_that_come_once(tmp_path, owner):
    number = pl.int_range(pl.len())
    log = shown(False).with_columns(
        pl.when(noise < 0.55).then(number % 50).otherwise(50 + number).alias(owner)
    )
    table = {f"{owner}s": log.group_by(owner).agg(rate=label.mean())}
    assert leaks(tmp_path, {"rate": {"of": owner, "type": "number"}}, impressions=log, **table)


@pytest.mark.parametrize("owner", ["item", "user"])
def test_daily_figures_may_be_yesterdays_but_not_todays(tmp_path, owner):
    log = shown(True, items=400).with_columns(day=time // DAY)
    daily = log.group_by(owner, "day").agg(today=label.mean())
    yesterday = daily.select(owner, pl.col("day") + 1, yesterday="today")
    log = log.join(daily, on=[owner, "day"]).join(yesterday, on=[owner, "day"], how="left")
    features = {name: {"of": "context", "type": "number"} for name in ("today", "yesterday")}
    assert list(leaks(tmp_path, features, impressions=log)) == ["today"]


def test_honest_features_of_a_shop_whose_items_and_buyers_come_once(tmp_path):
    sales = logs.purchases(False, 60).with_columns(
        user=pl.int_range(pl.len()), weekday=time // DAY % 7
    )
    users = sales.select("user", gender=pl.col("item") % 2)
    news = sales.with_columns(pl.col("item") + 60 * (time // DAY))
    features = {"gender": {"of": "user"}, "weekday": {"of": "context"}}
    assert not leaks(tmp_path, features, logs.POSITIVES, impressions=news, users=users)
    second_hand = sales.with_columns(item="user", shelf=time % 9)
    assert not leaks(tmp_path, {"shelf": {"of": "item"}}, logs.POSITIVES, impressions=second_hand)


def test_a_table_that_holds_only_clicked_items(tmp_path):
    log = shown(False, items=5000)
    table = logs.shelves(5000).join(log.filter(label=1), on="item", how="semi")
    assert list(leaks(tmp_path, {"shelf": {"of": "item"}}, impressions=log, items=table)) == [
        "shelf"
    ]


def test_a_total_of_purchases(tmp_path):
    sales = logs.purchases(False, 1500)
    table = sales.group_by("item").agg(sold=pl.len()).join(logs.shelves(1500), on="item")
    features = {"sold": {"of": "item", "type": "number"}, "shelf": {"of": "item"}}
    assert list(leaks(tmp_path, features, logs.POSITIVES, impressions=sales, items=table)) == [
        "sold"
    ]


@pytest.mark.parametrize("seed", range(4))
def test_the_truest_possible_features_pass(tmp_path, seed):
    random, log = np.random.default_rng(seed), shown(False, items=[70, 300, 3000, 9000][seed])
    chances = {owner: random.beta(0.3, 0.5, 9000) for owner in ("item", "user")}
    chance = chances["item"][log["item"]] * (0.5 + chances["user"][log["user"]] / 2)
    log = log.with_columns(label=(random.random(len(log)) < chance).astype(int))
    tables = {f"{o}s": pl.DataFrame({o: range(9000), f"{o}_rate": c}) for o, c in chances.items()}
    features = {f"{owner}_rate": {"of": owner, "type": "number"} for owner in chances}
    assert not leaks(tmp_path, features, impressions=log, **tables)


def test_a_users_keenness_passes_where_a_page_has_one_click_at_most(tmp_path):
    keen = pl.col("user") % 2
    log = logs.page_rows(False, 1).with_columns(
        label * ((keen == 1) | (pl.col("page") % 5 == 0)), keen=keen
    )
    assert not leaks(tmp_path, {"keen": {"of": "user"}}, impressions=log)


def test_columns_that_are_written_after_the_click(tmp_path):
    on_day = (time - START) // DAY == 9
    log = shown(True, users=50).with_columns(
        dwell=noise * 10 + 9 * label,
        page=pl.when(on_day & (label == 1)).then(pl.lit("detail")).otherwise(time % 2),
        so_far=label.cum_sum().over("user"),
        before=label.cum_sum().over("user") - label,
        slot=(noise * 3).floor() + label,
        shelf=pl.when((label == 1) | (noise < 0.5)).then(pl.col("item") % 7),
    )
    features = {name: {"of": "context", "type": "number"} for name in ("dwell", "so_far", "before")}
    features |= {"page": {"of": "context"}, "shelf": {"of": "item"}}
    found = leaks(tmp_path, features, impressions=log)
    assert sorted(found) == ["dwell", "page", "shelf", "so_far"]
    assert "gives the label away on 2026-01-10:" in found["page"].message
    assert "since the user's previous row" in found["so_far"].message


def test_context_that_names_the_positive_is_refused_until_it_belongs_to_the_item(tmp_path):
    config = configured(tmp_path, logs.named_purchases, False)
    name, price = unfit(config, run(config).summary)
    assert name.startswith("features.name describes the item")
    assert "Make it `of: item`" in price
    vouched = config.changed({"features.name.known_in_advance": True, "features.price.of": "item"})
    assert not run(vouched).summary.leaks


def test_context_of_the_request_passes_beside_negatives(tmp_path):
    sales = logs.purchases(True, 60).with_columns(country=pl.col("user") % 5, hour=time % 24)
    sales = sales.with_columns(pl.col("item") + 60 * pl.col("country"))
    features = {name: {"of": "context"} for name in ("country", "hour")}
    assert not leaks(tmp_path, features, logs.POSITIVES, impressions=sales)


@pytest.mark.parametrize(
    ("case", "signal", "owners"),
    [
        (logs.named_purchases, False, {"name": "item", "price": "item"}),
        (logs.table_of_totals, False, {}),
        (logs.table_of_totals, True, {"popularity": "item"}),
    ],
)
def test_init_writes_a_config_that_is_not_refused(tmp_path, case, signal, owners):
    case(tmp_path, signal)
    init(str(tmp_path), output=tmp_path / "c.yaml")
    config = load_config(tmp_path / "c.yaml")
    assert {name: feature.of for name, feature in config.features.items()} == owners
    assert owners or "Left out popularity" in config.file.read_text()
    assert not run(config).summary.leaks


def test_init_takes_a_request_id_for_its_role(tmp_path):
    logs.page_rows(False, 1).rename({"page": "requestId"}).write_csv(tmp_path / "log.csv")
    init(str(tmp_path / "log.csv"), output=tmp_path / "c.yaml")
    config = load_config(tmp_path / "c.yaml")
    assert (config.data.columns.request, config.features) == ("requestId", {})
