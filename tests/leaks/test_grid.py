"""Whole runs: coin flips are never pushed, and each log's honest twin is."""

import pytest

from pipeline import api
from pipeline.errors import GateRefusal
from tests.leaks import logs

pytestmark = pytest.mark.slow
REFUSED_COLUMNS = {logs.named_purchases: "features.name", logs.table_of_totals: "popularity"}
each_case = pytest.mark.parametrize("case", logs.CASES, ids=lambda case: case.__name__)


@each_case
def test_coin_flips_are_not_pushed(tmp_path, case):
    config = logs.configured(tmp_path, case, False)
    if column := REFUSED_COLUMNS.get(case):
        with pytest.raises(GateRefusal, match=column):
            api.run(config)
    else:
        outcome = api.run(config)
        assert outcome.status == "rejected", outcome.reason
        assert outcome.test.auc == pytest.approx(0.5, abs=0.05)
    assert not list(config.serving_dir.glob("*"))


@each_case
def test_the_honest_twin_is_pushed(tmp_path, case):
    outcome = api.run(logs.configured(tmp_path, case, True))
    assert outcome.status == "pushed", outcome.reason
    assert outcome.test.calibration == pytest.approx(1, abs=0.15)
    assert outcome.test.gauc < 0.8  # which even the true chances do not reach
