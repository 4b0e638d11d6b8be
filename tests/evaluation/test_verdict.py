"""The model gate's rules, on invented figures."""

from datetime import date
from itertools import count

import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import log_loss

from pipeline.config.operations import Gate
from pipeline.evaluation.baselines import BaselineCalibration
from pipeline.evaluation.results import (
    OBJECTIVE,
    OVERALL,
    UNSEEN,
    UNSEEN_OBJECTIVE,
    Baseline,
    Change,
    Slice,
)
from pipeline.evaluation.seasons import seasonal_allowance
from pipeline.evaluation.verdict import Live, verdict
from pipeline.ingestion.summary import DaySummary
from tests.report.made_up import metrics, summary

LIVE = Live(3)
SAME = {"gauc": 0, "same_moment_gauc": 0, "logloss": 0, "calibration_error": 0}
AT_ONE_MOMENT = {"same_moment_gauc": 0.6, "same_moment_error": 0.01, "same_moment_users": 100}


def changes(error=0.001, **values):
    return {name: Change(value=v, error=error) for name, v in values.items() if v is not None}


def baseline(figures=None, **values):
    return Baseline(**dict(figures or metrics()), changes=changes(**values))


def judge(live=LIVE, test=None, baselines=(), compared=True, gate=(), further=(), **from_live):
    test = test or metrics()
    baselines = {"item click rate": baseline(gauc=0.05, logloss=-0.02)} | dict(baselines)
    slices = [Slice(name="all", value="all", candidate=test, baselines=baselines)]
    if compared:
        paired = {"live": metrics(), "changes": changes(**SAME | from_live)}
        slices.append(Slice(name=UNSEEN[0], value=UNSEEN[1], candidate=test, **paired))
    assert (slices[0].name, slices[0].value) == OVERALL
    return verdict([*slices, *further], live, Gate(**dict(gate)))


def buy(over_the_mean=-0.02, **from_live):
    own = {"value": "buy", "candidate": metrics()}
    return [
        Slice(name=OBJECTIVE, **own, baselines={"mean rate": baseline(logloss=over_the_mean)}),
        Slice(name=UNSEEN_OBJECTIVE, **own, live=metrics(), changes=changes(**SAME | from_live)),
    ]


ACCEPT = {"accept_changes": True}
WORSE_THAN_THE_RATE = {"item click rate": baseline(logloss=0.0071)}


@pytest.mark.parametrize(
    ("case", "blessed", "reason"),
    [
        (
            {"live": None},
            True,
            "no model is live. Against the item click rate: GAUC +0.0500 ± 0.0020",
        ),
        ({"test": metrics(0.529), "gate": ACCEPT}, False, "must exceed 0.5300"),
        ({"further": buy(same_moment_gauc=-0.0069)}, True, "holds against live version 3"),
        ({"further": buy(same_moment_gauc=-0.0071)}, False, "for buy, same-moment GAUC -0.0071"),
        ({"further": buy(calibration_error=0.1)}, False, "for buy, calibration error +0.1000"),
        ({"further": buy(logloss=0.01)}, False, "for buy, log loss +0.0100"),
        ({"further": buy(logloss=0.01), "gate": {"tolerances": {"buy": 0.02}}}, True, "holds"),
        ({"further": buy(0.0071), "live": None}, False, "is clearly worse than its mean rate's"),
        ({"test": metrics(None)}, False, "GAUC is undefined"),
        ({"test": metrics(0.504, **AT_ONE_MOMENT)}, True, "same-moment GAUC 0.6000 is clearly"),
        (
            {"live": None, "test": metrics(0.61, **AT_ONE_MOMENT | {"same_moment_gauc": 0.513})},
            False,
            "same-moment GAUC 0.5130 is not clearly better than chance",
        ),
        (
            {"test": metrics(**AT_ONE_MOMENT | {"same_moment_users": 2, "same_moment_error": 0})},
            False,
            "with 2 users it must exceed",
        ),
        ({"test": metrics(0.504, **AT_ONE_MOMENT), "logloss": 0.01}, False, "log loss +0.0100"),
        ({"live": None, "baselines": WORSE_THAN_THE_RATE}, False, "worse than the item click"),
        (
            {"test": metrics(calibration=0.13), "baselines": WORSE_THAN_THE_RATE},
            False,
            "Its calibration is 0.13. Check the validation split's click rate",
        ),
        ({"same_moment_gauc": -0.0059}, True, "same-moment GAUC -0.0059 ± 0.0020"),
        ({"same_moment_gauc": -0.0061, "gate": ACCEPT}, False, "worse than live version 3: same-"),
        ({"logloss": 0.0059}, True, "holds against live version 3"),
        ({"logloss": 0.0061}, False, "log loss +0.0061 ± 0.0020, where the tolerance is 0.0050"),
        ({"calibration_error": 0.1}, False, "Check the validation split's click rate"),
        ({"gauc": -0.027, "logloss": -0.005}, True, "The fall in GAUC is excused"),
        ({"gauc": -0.027, "same_moment_gauc": None}, False, "version 3: GAUC -0.0270"),
        ({"test": metrics(0.99)}, False, "0.9900 is too good to be true"),
        ({"compared": False}, False, "trained on the test period"),
        ({"compared": False, "live": Live(3, "it needs page")}, False, "it needs page. To replace"),
        ({"compared": False, "gate": ACCEPT}, True, "The change was accepted"),
        (
            {"live": Live(3, doubt="it holds x"), "logloss": 0.0069},
            True,
            "holds against live version 3",
        ),
        ({"live": Live(3, doubt="it holds x"), "logloss": 0.1}, False, "compared: it holds x"),
        ({"live": Live(3, doubt="x"), "logloss": 0.1, "gate": ACCEPT}, True, "was accepted"),
    ],
    ids=count(),
)
def test_the_verdict(case, blessed, reason):
    judged = judge(**case)
    assert judged.blessed == blessed
    assert reason in judged.reason


@pytest.mark.parametrize(("fitted", "blessed"), [(200, True), (120, False)])
def test_a_weekends_calibration_is_excused_and_a_broken_days_is_not(fitted, blessed):
    """Weekdays have a click rate of 25%, as the test split does, and Sundays one of 20%."""
    counts = {
        "impressions": 1000,
        "users": 99,
        "click_rate_error": 0,
        "is_whole": True,
        "digest": 0,
    }
    week = {
        date(2026, 1, n): DaySummary(**counts, clicks=200 if n == 4 else 250) for n in range(1, 8)
    }
    data = summary(days=week)
    data.splits["validation"] = data.splits["test"].model_copy(update={"clicks": fitted})
    rate = fitted / 1000
    falls = {"calibration_error": np.log(0.25 / rate)}
    falls["logloss"] = 0.25 * np.log(0.25 / rate) + 0.75 * np.log(0.75 / (1 - rate))
    judged = judge(Live(3, season=seasonal_allowance(Gate(), data, data)), **falls)
    assert (judged.blessed, judge(**falls).blessed) == (blessed, False)


def test_small_losses_do_not_add_up_and_gains_pay_them_back():
    first = judge(same_moment_gauc=-0.0049)
    again = judge(Live(4, losses=first.losses), same_moment_gauc=-0.0049)
    assert (first.blessed, again.blessed) == (True, False)
    assert "same-moment GAUC has lost 0.0098 over several versions" in again.reason
    regained = judge(Live(4, losses=first.losses), same_moment_gauc=0.005)
    assert judge(Live(5, losses=regained.losses), same_moment_gauc=-0.0049).blessed


@pytest.mark.parametrize(
    ("theirs", "blessed", "reason"),
    [
        (baseline(gauc=-0.02, logloss=0.0), False, "clearly worse than the baseline: GAUC -0.0200"),
        (baseline(gauc=-0.001, logloss=0.001), True, "Against the baseline: GAUC -0.0010"),
        (
            baseline(metrics(same_position_gauc=0.6), gauc=-0.2, same_position_gauc=0.01),
            True,
            "Against the baseline: GAUC at equal positions +0.0100",
        ),
    ],
)
def test_the_users_own_model_gates_only_when_asked_to(theirs, blessed, reason):
    judged = judge(baselines={"baseline": theirs}, gate={"beat_baseline": True})
    assert (judged.blessed, reason in judged.reason) == (blessed, True)
    assert judge(baselines={"baseline": theirs}).blessed


@pytest.mark.parametrize("scale", [expit, np.exp, lambda logit: 5000 - 300 * logit])
def test_a_baseline_on_any_scale_is_calibrated(scale):
    random = np.random.default_rng(0)
    logit = random.normal(-1, 1.5, 20_000)
    label, score = random.random(len(logit)) < expit(logit), scale(logit)
    score[0] = np.nan
    found = BaselineCalibration.fitted(score[:10_000], label[:10_000]).probability(score)
    assert log_loss(label, found) == pytest.approx(log_loss(label, expit(logit)), abs=0.001)
