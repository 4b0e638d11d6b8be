"""The metrics, against scikit-learn and figures worked out on paper."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import log_loss, roc_auc_score

from pipeline import metrics
from pipeline.metrics import MeanOverUsers, ScoreCounts

# AUC 1 on two rows, and AUC 0 on four.
ROWS = [(0, 1, 0.9), (0, 0, 0.1), (1, 1, 0.1), (1, 1, 0.2), (1, 0, 0.8), (1, 0, 0.9)]


def columns(rows):
    return [np.array(column) for column in zip(*rows, strict=True)]


def test_gauc_weighs_users_by_their_impressions():
    assert metrics.gauc(*columns(ROWS)).mean == pytest.approx(1 / 3)


def test_a_user_with_no_click_lowers_only_the_coverage():
    gauc = metrics.gauc(*columns([*ROWS, (2, 0, 0.5), (2, 0, 0.4)]))
    assert (gauc.mean, gauc.weight) == (pytest.approx(1 / 3), 6)


def test_gauc_with_no_user_left_is_undefined():
    assert math.isnan(metrics.gauc(*columns([(0, 0, 0.5), (1, 1, 0.4)])).mean)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 1), st.sampled_from([0.1, 0.5, 0.7]))))
def test_metrics_equal_scikit_learns_with_ties(rows):
    user, label, score = columns(rows + ROWS)
    own = [user == each for each in set(user) if len(set(label[user == each])) == 2]
    aucs = [roc_auc_score(label[rows], score[rows]) for rows in own]
    expected = np.average(aucs, weights=[rows.sum() for rows in own])
    assert metrics.gauc(user, label, score).mean == pytest.approx(expected)
    halves = [ScoreCounts.of(label[start::2], score[start::2]) for start in (0, 1)]
    pooled = ScoreCounts.merged(halves)
    assert pooled.auc == pytest.approx(roc_auc_score(label, score))
    assert pooled.logloss == pytest.approx(log_loss(label, score))
    assert pooled.calibration == pytest.approx(score.mean() / label.mean())


def test_the_standard_error_matches_a_bootstrap_over_users():
    random = np.random.default_rng(0)
    values, weights = random.random(400), random.integers(1, 30, 400)
    draws = random.integers(400, size=(3000, 400))
    spread = np.average(values[draws], axis=1, weights=weights[draws]).std()
    whole = MeanOverUsers.of(values[:150], weights[:150]) + MeanOverUsers.of(
        values[150:], weights[150:]
    )
    assert whole.standard_error == pytest.approx(spread, rel=0.05)


def test_the_chance_variance_is_that_of_random_scores():
    user, label = np.repeat(np.arange(5000), 5), np.tile([1, 1, 0, 0, 0], 5000)
    users = metrics.user_aucs(user, label, np.random.default_rng(0).random(len(user)))
    assert users.chance_variance[0] == pytest.approx(users.auc.var(), rel=0.05)


def test_relaimpr():
    assert metrics.relative_improvement(0.62, 0.6) == pytest.approx(0.2)
