"""The simulator's promises."""

from dataclasses import replace

import polars as pl
import pytest

from pipeline.simulator import Shop, simulate

SHOP = Shop(users=3000)


@pytest.fixture(scope="module")
def log():
    return simulate(SHOP).impressions


def test_the_seed_decides_the_log(log):
    assert log.equals(simulate(SHOP).impressions)
    assert not log.equals(simulate(replace(SHOP, seed=2)).impressions)


def test_clicks_follow_the_true_probability(log):
    tenths = log.group_by((pl.col("true_probability") * 10).floor().alias("tenth"))
    rates = tenths.agg(pl.len(), pl.mean("true_probability", "clicked")).filter(
        pl.col("len") > 2000
    )
    assert len(rates) >= 5
    assert rates["clicked"].to_list() == pytest.approx(
        rates["true_probability"].to_list(), abs=0.02
    )


def test_impressions_come_in_visits_and_items_have_a_long_tail(log):
    gaps = log.select(pl.col("timestamp").diff().over("user_id")).drop_nulls().to_series()
    assert (gaps > 1_800_000).mean() == pytest.approx(0.1, abs=0.03)
    counts = log["item_id"].value_counts(sort=True)["count"]
    assert counts[: SHOP.items // 10].sum() > 0.6 * len(log)
