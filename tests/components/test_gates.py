"""The rules of the data gate and of the model gate."""

import pytest

from pipeline.components.evaluation.results import OVERALL, UNSEEN, Gain, Metrics, Slice, verdict
from pipeline.components.gate.drift import find_drift
from pipeline.components.gate.fitness import unfit
from pipeline.config.operations import Gate
from tests.ingestion import harness


def slices(gauc=0.7, gain=None, error=0.01):
    metrics = Metrics(
        impressions=1000,
        auc=0.7,
        gauc=gauc,
        logloss=0.5,
        calibration=1,
        gauc_error=0.001,
        gauc_chance_error=error,
        gauc_coverage=0.9,
        gauc_users=100,
    )
    paired = None if gain is None else Gain(gauc=gain, error=0.002)
    return [Slice(name=n, value=v, candidate=metrics, gain=paired) for n, v in (OVERALL, UNSEEN)]


@pytest.mark.parametrize(
    ("evaluated", "live", "obstacle", "accept", "blessed", "reason"),
    [
        (slices(), None, None, False, True, "no model is live"),
        (slices(0.529), None, None, True, False, "must exceed 0.5300"),
        (slices(None), None, None, True, False, "GAUC is undefined"),
        (slices(gain=-0.004), 3, None, False, True, "-0.0040 (95% interval -0.0079 to -0.0001)"),
        (slices(gain=-0.006), 3, None, True, False, "a drop of more than gate.tolerance"),
        (slices()[:1], 3, None, False, False, "trained on the test period"),
        (slices()[:1], 3, "it needs page", False, False, "it needs page. To replace it"),
        (slices()[:1], 3, "it needs page", True, True, "The change was accepted"),
    ],
)
def test_the_verdict(evaluated, live, obstacle, accept, blessed, reason):
    passed, explanation = verdict(evaluated, live, obstacle, 0.005, accept)
    assert passed == blessed
    assert reason in explanation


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
        ({"label": lambda n: n % 2}, ["In the test split, clicks went from 20.0% to 50.0%."]),
        ({"item": lambda n: n}, ["In the test split, unknown items went from 0.0% to 100.0%."]),
        ({"page": ""}, ["In the test split, empty values of page went from 0.0% to 100.0%."]),
    ],
)
def test_drift_from_the_accepted_data(tmp_path, change, reasons):
    accepted, current = ingested(tmp_path)[1], ingested(tmp_path, **change)[1]
    assert find_drift(Gate(), current, accepted).reasons == reasons


def test_a_column_that_fills_up_is_no_drift(tmp_path):
    assert find_drift(Gate(), ingested(tmp_path)[1], ingested(tmp_path, page="")[1]).reasons == []


def test_unfit_data(tmp_path):
    assert not list(unfit(*ingested(tmp_path)))
    [reason] = unfit(*ingested(tmp_path, label=lambda n: n < 3500 and n % 2))
    assert reason.startswith("No impression of the test split's 400 is a click")
    [reason] = unfit(*ingested(tmp_path, split={"test": "2027-01-01"}))
    assert reason.startswith("The test split is empty")
    items = harness.write_csv(tmp_path / "items.csv", ["item", "name"], [(0, "a"), ("01", "b")])
    [reason] = unfit(*ingested(tmp_path, items=items))
    assert reason.startswith(f"Only 14.3% of impressions find their row in {items}")
