"""A month of daily runs that nobody attends to: once healthy, and once with faults in its data."""

import numpy as np
import polars as pl
import pytest
import yaml
from sklearn.metrics import log_loss

from pipeline import api
from pipeline.errors import GateRefusal
from pipeline.simulator import DAY, SHOP_CONFIG, START, Shop
from tests.end_to_end.days import Days

pytestmark = pytest.mark.slow
FIRST, LAST = 9, 38
time, clicked = pl.col("timestamp"), pl.col("clicked")
day, chance = (time - START) // DAY, time.hash(1) % 1000 / 1000
FAULTS = {
    "most clicks lost": lambda rows: rows.with_columns(clicked * (chance < 0.1)),
    "some clicks lost": lambda rows: rows.with_columns(clicked * (chance < 0.6)),
    "half written": lambda rows: rows.with_columns(clicked * (time % DAY < DAY / 4))[
        : len(rows) // 2
    ],
    "doubled rows": lambda rows: pl.concat([rows, rows.with_columns(time + 200)]),
    "cents": lambda rows: rows.with_columns(pl.col("basket") * 100),
    "leak": lambda rows: rows.with_columns(
        page=pl.when(clicked == 1).then(pl.lit("detail")).otherwise("page")
    ),
}
CALENDAR = {12: "most clicks lost", 16: "some clicks lost", 17: "some clicks lost"}
CALENDAR |= {21: "half written", 24: "doubled rows", 28: "cents", 29: "cents"}
CALENDAR |= {33: "leak", 34: "leak"}


def seasonal_shop(folder, seed):
    """Weekends have a third less traffic and a fifth fewer clicks. A third of the items are new."""
    shop = Shop(users=3000, items=1500, visits=10, days=LAST + 1, newcomers=0.3, seed=seed)
    features = yaml.safe_load(SHOP_CONFIG)["features"] | {
        "basket": {"of": "context", "type": "number"}
    }
    days = Days(folder, shop, features=features, model={"kind": "din"}, training={})
    random, weekend = np.random.default_rng(seed), day % 7 >= 5
    basket = pl.Series(random.lognormal(3, 0.6, len(days.log)))
    luck = pl.Series(random.random(len(days.log)))
    kept = pl.when(weekend).then(0.8).otherwise(1) * pl.when(basket > 25).then(1).otherwise(0.7)
    log = days.log.with_columns(clicked * (luck < kept), basket=basket)
    days.log = log.filter(~weekend | (pl.concat_str("user_id", day).hash() % 3 > 0))
    days.arrive(*range(FIRST))
    return days


def status(config):
    try:
        outcome = api.run(config)
    except GateRefusal as refusal:
        return "rejected", str(refusal)
    return outcome.status, outcome.reason


def test_a_healthy_month(tmp_path):
    days, refused = seasonal_shop(tmp_path, seed=21), []
    for number in range(FIRST, LAST + 1):
        days.arrive(number)
        fate, reason = status(days.config)
        print(number, fate, reason)
        refused += [number] * (fate != "pushed")
    assert len(refused) <= 1


def test_a_month_with_faults(tmp_path):
    """Harm is judged on the day as it truly was, against the mean click rate of the week before."""
    days, pushed = seasonal_shop(tmp_path, seed=22), []
    (tmp_path / "true").mkdir()
    truth = days.config.changed({"data.impressions.path": str(tmp_path / "true"), "name": "truth"})
    truth.serving_dir.parent.mkdir(parents=True)
    truth.serving_dir.symlink_to(days.config.serving_dir)
    truth = truth.loaded_from(None)
    for number in range(FIRST, LAST + 1):
        rows = days.log.filter(day == number)
        FAULTS.get(CALENDAR.get(number), pl.DataFrame)(rows).write_csv(
            tmp_path / f"logs/day-{number}.csv"
        )
        fate, reason = status(days.config)
        pushed += [number] * (fate == "pushed")

        days.log.filter(day <= number).write_csv(tmp_path / "true/log.csv")
        label, score = api.score(truth)["label", "score"]
        week = days.log.filter(day.is_between(number - 7, number - 1))["clicked"].mean()
        loss = log_loss(label, score) / log_loss(label, np.full(len(label), week))
        calibration = score.mean() / label.mean()
        print(number, CALENDAR.get(number), fate, f"{loss:.3f} {calibration:.2f}", reason)
        assert loss < 0.98
        assert 0.7 < calibration < 1.4  # the seasons alone move it by a quarter
    assert set(pushed) & CALENDAR.keys() <= {21, 24}  # a half day is only tested on at first
    assert len(pushed) >= 19
