"""Two tables as a warehouse has them, from `init` to the score file."""

import numpy as np
import polars as pl
import pytest

from pipeline import api
from pipeline.cli.init import init
from tests.leaks import logs


@pytest.mark.slow
def test_clicks_in_a_table_and_skips_sampled_with_weights(tmp_path):
    log = logs.shown(True, rows=60_000).with_row_index("impression_id")
    kept = log.filter(
        pl.Series(np.random.default_rng(5).random(len(log)) < 0.25) | log["label"].cast(bool)
    )
    shown = kept.with_columns(sample_weight=4 - 3 * pl.col("label")).drop("label")
    shown.write_csv(tmp_path / "impressions.csv")
    clicks = logs.later(kept.filter(label=1), 20_000).select("impression_id", "time")
    clicks.write_csv(tmp_path / "clicks.csv")
    init(str(tmp_path), output=tmp_path / "dinflow.yaml")
    config = api.load_config(tmp_path / "dinflow.yaml").changed({"model.kind": "base"})
    assert not config.features

    outcome = api.run(config)
    assert outcome.status == "pushed", outcome.reason
    scores = api.score(config, "test").with_columns(pl.col("impression").cast(pl.UInt32))
    both = scores.join(log, left_on="impression", right_on="impression_id")
    assert both["label"].to_list() == both["label_right"].to_list()
    # The whole log's chance for nine items in ten is 0.15. In the sample it is 0.41.
    assert both.filter(pl.col("item_right") % 10 > 0)["score"].mean() == pytest.approx(
        0.15, abs=0.02
    )
    assert outcome.test.calibration == pytest.approx(1, abs=0.1)
    assert outcome.baselines["item click rate"].calibration == pytest.approx(1, abs=0.1)
