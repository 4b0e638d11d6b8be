"""What the page says, from invented contents."""

import re

import pytest

from pipeline.evaluation.results import OVERALL, UNSEEN
from pipeline.report import charts, drawing, formats
from pipeline.report.page import render
from tests.report import made_up
from tests.report.made_up import HOUR, START, contents, metrics, outcome, part, text


@pytest.fixture(scope="module")
def first_run():
    timed = outcome(seconds={"Evaluator": 2.0, "Trainer": 12.5, "Transform": 0.1})
    return render(contents(outcome=timed, reused=["Transform"]))


def test_a_first_run_leads_with_its_verdict_and_says_what_it_lacks(first_run):
    assert "Pushed version 4 The reason. Test GAUC 0.7000 ± 0.0196" in text(first_run, "verdict")
    assert "No model was live" in text(first_run, "comparison")
    assert "first run" in text(first_run, "trend")
    assert "ranks, not" not in first_run


def test_data_and_time_are_accounted_for(first_run):
    assert "impressions 1,250 1,000 bad time: 250 (20.0%)" in text(first_run, "data")
    assert "Session threshold, 30 min" in text(first_run, "data")
    assert text(first_run, "time").endswith("run: Transform. Trainer 12.5 s Evaluator 2.0 s")


def test_a_rejected_run_shows_the_drop_the_slices_and_the_trend():
    lengths = [part(("history length", v)) for v in ("20 or more", "5 to 19", "0")]
    earlier = [outcome(version=3, finished=START - HOUR, test=metrics(0.72))]
    evaluation = made_up.against_live(*lengths)
    page = render(contents(outcome=outcome("rejected"), evaluation=evaluation, earlier=earlier))
    assert "Rejected The reason. Nothing was pushed. Version 3 stays live." in text(page, "verdict")
    assert "GAUC 0.7000 ± 0.0196 0.7200 ± 0.0196 -0.0200 ± 0.0098" in text(page, "comparison")
    assert "What the gate saw" in text(page, "comparison")
    assert re.search("history length 0 .* 5 to 19 .* 20 or more", text(page, "slices"))
    rows = "This run Rejected 0.7000 0.5000 2025-12-31 23:00 Pushed version 3 0.7200"
    assert rows in text(page, "trend")


@pytest.mark.parametrize(
    ("slices", "said", "unsaid"),
    [
        ([part(OVERALL)], "version 3 could not score this test split", "Change"),
        ([part(OVERALL, live=metrics(0.9), gain=-0.2)], "trained on the test period", "gate saw"),
        (
            [
                part(OVERALL, live=metrics(0.9), gain=-0.2),
                part(UNSEEN, metrics(impressions=400), metrics(0.69), 0.01),
            ],
            "only the 400 later impressions",
            "0.9000",
        ),
    ],
    ids=["cannot run", "saw all of the test split", "saw some of it"],
)
def test_the_comparison_is_the_one_that_the_gate_made(slices, said, unsaid):
    page = render(contents(evaluation=made_up.evaluation(*slices, live_version=3)))
    assert said in text(page, "comparison")
    assert unsaid not in text(page, "comparison")


def test_undefined_figures_are_dashes():
    undefined = metrics(None, auc=None, calibration=None, gauc_error=None, gauc_users=0)
    slices = [part(key, undefined, undefined) for key in (OVERALL, UNSEEN, ("user", "new"))]
    page = render(
        contents(
            outcome=outcome("rejected", test=undefined, seconds={}),
            evaluation=made_up.evaluation(*slices, live_version=3),
            training=made_up.training(gauc=None),
            data=made_up.summary(session_lengths={}, event_gaps={}),
            histories=[],
            earlier=[outcome("rejected", test=None, finished=START - HOUR)],
        )
    )
    assert f"Test GAUC {formats.UNDEFINED} " in text(page, "verdict")
    assert "none has an AUC" in text(page, "scores")
    assert "nothing to attend to" in text(page, "attention")
    assert not re.search(r"\b(None|nan|NaN)\b", page)


def test_ranks_are_not_passed_off_as_probabilities():
    page = render(contents(outcome=outcome(ranks_only=True), histories=None))
    assert "scores are ranks, not click probabilities" in text(page, "verdict")
    assert "Scores are ranks here" in text(page, "scores")
    assert "could not explain" in text(page, "attention")


def test_a_long_history_shows_its_heaviest_events_newest_first():
    history = made_up.history([0.01, 1, 2, 3, 0.02, 4, 5, 6, 7, -9])
    page = render(contents(training=made_up.training(**{"model.kind": "din"}), histories=[history]))
    shown = re.findall(r"(\d+) h ago", text(page, "attention"))
    assert shown == ["2", "3", "4", "6", "7", "8", "9", "10"]
    assert "8 heaviest of the 10 events" in text(page, "attention")
    assert 'class="bar negative" style="left:0.0%;width:56.2%"' in page  # 9 of the 16 from -9 to 7


def test_the_session_threshold_lies_on_the_scale_of_the_gaps():
    axes = drawing.Figure().add_subplot()
    gap = made_up.config(**{"data.session_gap": "1023s"}).data.session_gap
    charts.event_gaps.__wrapped__(axes, {9: 1, 10: 1}, gap)
    left, right = axes.patches
    assert left.get_bbox().x1 < axes.lines[0].get_xdata()[0] == 10 < right.get_bbox().x0


@pytest.mark.filterwarnings("ignore:Glyph")
def test_labels_in_a_chart_stay_text():
    svg = drawing.chart(lambda axes: axes.set_xlabel("$a^$ <b> 商品"))()
    assert ">$a^$ &lt;b&gt; 商品</text>" in svg


def test_each_inputs_importance_has_its_interval():
    said = made_up.text(render(made_up.contents()), "importance")
    assert "price +0.0200 ± 0.0098 user -0.0010 ± 0.0020" in said


def test_a_training_with_nothing_new_says_so():
    training = made_up.training()
    check = training.best.model_copy(update={"epoch": 0, "train_loss": None})
    training = training.model_copy(update={"checks": [check], "best": check})
    assert "held nothing new" in made_up.text(
        render(made_up.contents(training=training)), "training"
    )
