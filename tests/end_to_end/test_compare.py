"""`dinflow compare`."""

import json

import polars as pl
import pytest

from pipeline.cli.compare import print_comparison
from pipeline.cli.terminal import result_console
from pipeline.runners.comparison import Comparison
from tests.shops import dinflow, sklearn_gauc, write_config, write_log


def test_four_models_on_one_split(tmp_path):
    write_log(tmp_path)
    config = write_config(tmp_path, training={"epochs": 1})
    printed = dinflow("compare", config, "--json").stdout
    rows = {row["model"]: row for row in json.loads(printed)["models"]}
    assert list(rows) == ["item click rate", "base", "din", "dsin"]
    assert not (tmp_path / "runs/serving").exists()

    log = pl.read_csv(tmp_path / "impressions.csv").rename({"user_id": "user", "clicked": "label"})
    tenth = round(len(log) / 10)
    train, test = log[:-tenth], log[-tenth:]
    mean = train["label"].mean()
    rates = train.group_by("item_id").agg(score=(pl.sum("label") + 10 * mean) / (pl.len() + 10))
    expected = sklearn_gauc(test.join(rates, on="item_id", how="left").fill_null(mean))
    assert rows["item click rate"]["gauc"] == pytest.approx(expected, abs=0.001)

    base, dsin = rows["base"]["gauc"], rows["dsin"]
    assert dsin["gain"]["gauc"] == pytest.approx(dsin["gauc"] - base)
    assert dsin["relaimpr"] == pytest.approx((dsin["gauc"] - 0.5) / (base - 0.5) - 1)
    comparison = Comparison.model_validate_json(printed)
    with result_console.capture() as table:
        print_comparison(comparison)
    noisy = [
        row
        for row in rows.values()
        if row["gain"] and abs(row["gain"]["gauc"]) <= 1.96 * row["gain"]["error"]
    ]
    assert table.get().count("(noise)") == len(noisy)
