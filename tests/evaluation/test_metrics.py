"""The metrics, against scikit-learn and figures worked out on paper."""

import math

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import log_loss, ndcg_score, roc_auc_score

from pipeline.evaluation import metrics
from pipeline.evaluation.metrics import Estimate, ScoreCounts, UserSums

# AUC 1 on two rows, and AUC 0 on four.
ROWS = [(0, 1, 0.9), (0, 0, 0.1), (1, 1, 0.1), (1, 1, 0.2), (1, 0, 0.8), (1, 0, 0.9)]


def sums(rows, columns=("user", "label", "score"), by_request=False):
    return UserSums.of(pl.DataFrame(list(rows), columns, orient="row"), by_request)


def test_gauc_weighs_users_by_their_impressions():
    assert sums(ROWS).gauc.value == pytest.approx(1 / 3)


def test_a_user_with_no_click_lowers_only_the_coverage():
    users = sums([*ROWS, (2, 0, 0.5), (2, 0, 0.4)])
    assert (users.gauc.value, users.gauc_coverage) == (pytest.approx(1 / 3), 6 / 8)


def test_gauc_with_no_user_left_is_undefined():
    assert math.isnan(sums([(0, 0, 0.5), (1, 1, 0.4)]).gauc.value)


tied_rows = st.tuples(st.integers(0, 4), st.integers(0, 1), st.sampled_from([0.1, 0.5, 0.7]))


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(tied_rows))
def test_metrics_equal_scikit_learns_with_ties(rows):
    user, label, score = map(np.array, zip(*rows, *ROWS, strict=True))
    own = [user == each for each in set(user) if len(set(label[user == each])) == 2]
    aucs = [roc_auc_score(label[rows], score[rows]) for rows in own]
    users = sums(rows + ROWS)
    assert users.gauc.value == pytest.approx(np.average(aucs, weights=[r.sum() for r in own]))
    assert users.logloss.value == pytest.approx(log_loss(label, score))
    assert users.calibration.value == pytest.approx(score.mean() / label.mean())
    halves = [ScoreCounts.of(label[start::2], score[start::2]) for start in (0, 1)]
    assert ScoreCounts.merged(halves).auc == pytest.approx(roc_auc_score(label, score))


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(tied_rows))
def test_ndcg_equals_scikit_learns_with_ties(rows):
    rows = [(request % 2, request, label, score) for request, label, score in rows + ROWS]
    requests = [np.array([row[2:] for row in rows if row[1] == number]).T for number in range(5)]
    mixed = [each for each in requests if len(each) and len(set(each[0])) == 2]
    found = sums(rows, ("user", "request", "label", "score"), by_request=True).ndcg.value
    assert found == pytest.approx(np.mean([ndcg_score([label], [score]) for label, score in mixed]))


def test_same_moment_gauc_pairs_only_the_rows_of_one_request():
    # User 0 has 2 of 3 pairs right, in 5 rows. User 1 has one tie, in 3 rows.
    rows = [(0, 0, 1, 0.2), (0, 0, 0, 0.1), (0, 1, 1, 0.8), (0, 1, 0, 0.7), (0, 1, 0, 0.9)]
    rows += [(1, 0, 1, 0.5), (1, 0, 0, 0.5), (1, 1, 0, 0.9)]
    users = sums(rows, ("user", "request", "label", "score"), by_request=True)
    assert users.same_moment_gauc.value == pytest.approx((5 * 2 / 3 + 3 / 2) / 8)
    placed = sums(rows, ("user", "position", "label", "score"))
    assert placed.same_position_gauc.value == users.same_moment_gauc.value


def test_looking_ahead_does_not_reward_preferring_later_items():
    """Everyone leaves soon after a click, so most pairs have the click last."""
    user, label = np.repeat(np.arange(3), 12), np.tile([0] * 10 + [1, 0], 3)
    score = np.tile(np.linspace(0.1, 0.9, 12), 3)
    first, other = metrics.pairs_ahead(user, label)
    assert list(zip(first, other, strict=True))[:9] == [*((n, 10) for n in range(2, 10)), (10, 11)]
    columns = {"user": user, "label": label, "score": score}
    columns |= metrics.looked_ahead(label, score, first, score[other])
    users = UserSums.of(pl.DataFrame(columns), by_request=False)
    assert (users.gauc.value, users.same_moment_gauc.value) == pytest.approx((10 / 11, 0.5))


def test_a_paired_standard_error_matches_a_bootstrap_over_users():
    random = np.random.default_rng(0)
    ours, weights = random.random(400), random.integers(1, 30, 400)
    theirs = ours + random.normal(0, 0.1, 400)
    draws = random.integers(400, size=(3000, 400))
    spread = np.average((ours - theirs)[draws], axis=1, weights=weights[draws]).std()
    change = Estimate.ratio(ours * weights, weights).minus(
        Estimate.ratio(theirs * weights, weights)
    )
    assert change.error == pytest.approx(spread, rel=0.05)


def test_a_lead_in_ranking_counts_only_beyond_its_noise():
    def model(right, loss):
        counts = {"impressions": 2.0, "weight": 2.0, "pairs": 1.0, "loss": loss}
        counts["right"] = np.array(right, float)
        return UserSums(pl.DataFrame(counts))

    before = model([1, 0, 0, 0], loss=1.0)
    assert model([0, 1, 1, 0], loss=1.02).lead_over(before) == pytest.approx(-0.01)
    assert model([1, 1, 1, 1], loss=1.02).lead_over(before) == pytest.approx(0.75 - 0.25 - 0.01)


def test_the_chance_error_is_that_of_random_scores():
    user, label = np.repeat(np.arange(5000), 5), np.tile([1, 1, 0, 0, 0], 5000)
    users = sums(zip(user, label, np.random.default_rng(0).random(len(user)), strict=True))
    assert users.gauc_chance_error == pytest.approx(users.aucs.std() / 5000**0.5, rel=0.05)


def test_relaimpr():
    assert metrics.relative_improvement(0.62, 0.6) == pytest.approx(0.2)
