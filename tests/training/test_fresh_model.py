"""The pass over the validation split, and what is measured before it."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from pipeline.evaluation.blocks import read_split
from pipeline.evaluation.requests import Caller
from pipeline.evaluation.scoring import score_split
from pipeline.records import TRAIN, VALIDATION, content_key
from pipeline.trainer.calibration import Calibration
from pipeline.trainer.embeddings import INITIAL_ACCUMULATOR
from pipeline.trainer.fit import Training, new_learner
from pipeline.trainer.importance import importances
from pipeline.transform.values import FIRST_KNOWN, UNKNOWN
from tests.training.stepping import with_labels


def test_users_of_validation_are_unknown_to_the_checkpoint_and_known_to_the_export(trained, bench):
    train, validation = (read_split(bench.examples_dir, split) for split in (TRAIN, VALIDATION))
    keys, fitted = bench.data.encoder.vocabularies["user"].tolist(), trained("din").fitted
    newcomers = set(validation["user"]) - set(train["user"])
    rows = [FIRST_KNOWN + keys.index(content_key(user)) for user in newcomers]
    assert len(rows) > 3
    before, after = fitted.checkpoint["table/user"], fitted.state["table/user"]
    assert_array_equal(before[rows], before[[UNKNOWN] * len(rows)])
    assert fitted.checkpoint["accumulator/user"][rows] == pytest.approx(INITIAL_ACCUMULATOR)
    assert (after[rows] != before[rows]).any(axis=1).mean() > 0.8  # but for id dropout
    assert fitted.trained_until == validation["time"].max()


def test_the_export_has_learned_validation(trained, bench):
    model = trained("din")
    rows = score_split(
        Caller(model.model, model.config, model.config), bench.examples_dir, VALIDATION
    )
    chance = np.where(rows["label"], rows["score"], 1 - rows["score"])
    assert -np.log(chance).mean() < model.fitted.best.logloss - 0.005


@pytest.mark.parametrize("kind", ["din", "dsin"])
def test_the_export_keeps_validations_click_rate(trained, bench, kind):
    model = trained(kind)
    caller = Caller(model.model, model.config, model.config)
    rows = score_split(caller, bench.examples_dir, VALIDATION)
    assert rows["score"].mean() == pytest.approx(rows["label"].mean(), rel=0.02)


def test_learned_rows_move_only_the_shift():
    logit, label = np.repeat([-1.0, 1.0], 5000), np.repeat([0, 0, 0, 1], 2500)
    fitted = Calibration(0.8, 0.1).refitted(logit, label, np.ones(10_000), were_learned=True)
    assert fitted.scale == 0.8
    assert fitted.probability(logit).mean() == pytest.approx(0.25, abs=0.003)


def test_the_pass_does_not_correct_again_what_calibration_has_corrected(bench, config):
    """Validation has a third of the usual clicks, so the calibration's shift is large."""
    config = config.changed({"model.kind": "base", "training.batch_size": 32, "training.epochs": 1})
    data = bench.data
    fewer = data.validation.impressions["label"] * (np.arange(data.newest.impressions) % 3 == 0)
    data = with_labels(data, fewer)
    training = Training(config, data, new_learner(config, data))
    fitted = training.with_validation_learned(training.best_epoch())
    logits, _ = training.validator.logits()
    assert Calibration().probability(logits).mean() > 2 * fewer.mean()
    assert fitted.calibrations["label"].probability(logits).mean() == pytest.approx(
        fewer.mean(), rel=0.15
    )


def test_importance_finds_what_decides_the_clicks(trained, bench):
    """The shop's clicks depend on the page and on the history, and not on `depth`."""
    model = trained("din")
    learner = new_learner(model.config, bench.data)
    learner.restore(model.fitted.checkpoint)
    validator = Training(model.config, bench.data, learner).validator
    found = {
        each.input: each for each in importances(model.config, validator, model.fitted.calibrations)
    }
    assert found.keys() > {*model.config.features, "user", "item", "kind", "item click rate"}
    for name in ("Page", "counts by category"):
        assert found[name].rise > 2 * found[name].error > 0
    assert abs(found["depth"].rise) < min(3 * found["depth"].error, found["Page"].rise / 3)
