"""The data gate's rules, on the counts that ingestion gives."""

import pytest

from pipeline.config.operations import Gate
from pipeline.evaluation.data_gate.drift import count_drift
from pipeline.evaluation.data_gate.fitness import unfit
from tests.ingestion import harness

TEST_DAY = "In the test split (2026-01-01)"


def ingested(
    folder, count=4000, label=lambda n: n % 5 == 0, item=lambda n: n % 7, page="home", **data
):
    rows = [
        (n % 9, item(n), harness.START + n * 1000, int(label(n)), page if n > 100 else "x")
        for n in range(count)
    ]
    log = harness.write_csv(folder / "log.csv", [*harness.HEADER, "page"], rows)
    config = harness.configure(log, {"page": {"of": "context"}}, **data)
    return config, harness.run(config).summary


@pytest.mark.parametrize(
    ("change", "reasons"),
    [
        ({}, []),
        ({"count": 8000, "label": lambda n: n % 4 == 0}, []),
        ({"count": 1000}, ["Impressions went from 4,000 to 1,000."]),
        ({"label": lambda n: n % 4 < 2}, [f"{TEST_DAY}, clicks went from 20.0% to 50.0%."]),
        ({"item": lambda n: n}, [f"{TEST_DAY}, unknown items went from 0.0% to 100.0%."]),
        ({"page": ""}, [f"{TEST_DAY}, empty values of page went from 0.0% to 100.0%."]),
    ],
)
def test_drift_from_the_accepted_data(tmp_path, change, reasons):
    accepted, current = ingested(tmp_path)[1], ingested(tmp_path, **change)[1]
    assert [each.message for each in count_drift(Gate(), current, accepted)] == reasons


def test_a_column_that_fills_up_is_no_drift(tmp_path):
    assert not list(count_drift(Gate(), ingested(tmp_path)[1], ingested(tmp_path, page="")[1]))


def test_a_leak_that_is_now_closed_is_no_drift_from_format_1(tmp_path):
    format_1 = ingested(tmp_path)[1].model_copy(update={"habits": None, "days": {}})
    current = ingested(tmp_path, page="")[1]
    assert list(count_drift(Gate(), current, format_1))
    current.features_from_events = ["page"]
    assert not list(count_drift(Gate(), current, format_1))


def test_unfit_data(tmp_path):
    assert not list(unfit(*ingested(tmp_path)))
    [reason] = unfit(*ingested(tmp_path, label=lambda n: n < 3500 and n % 2))
    assert reason.startswith("No impression of the test split's 400 is a click")
    [reason] = unfit(*ingested(tmp_path, split={"test": "2027-01-01"}))
    assert reason.startswith("The test split is empty")
    items = harness.write_csv(tmp_path / "items.csv", ["item", "name"], [(0, "a"), ("01", "b")])
    [reason] = unfit(*ingested(tmp_path, items=items))
    assert reason.startswith(f"Only 14.3% of impressions find their row in {items}")
