"""What Transform learns, and how training behaves."""

from collections import Counter
from itertools import chain, islice
from types import SimpleNamespace

import keras
import numpy as np
import polars as pl
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

from pipeline.evaluation.blocks import read_split
from pipeline.interest import Reach
from pipeline.records import TRAIN, VALIDATION, content_key
from pipeline.trainer import fit as fitting
from pipeline.trainer.calibration import Calibration
from pipeline.trainer.dense_weights import DenseWeights
from pipeline.trainer.embeddings import Table
from pipeline.trainer.fit import Validator, fit, new_learner
from pipeline.trainer.models.ranker import Ranker
from pipeline.trainer.regularizer import example_counts, penalty
from pipeline.trainer.steps import Steps
from pipeline.trainer.stream.examples import Examples
from pipeline.trainer.stream.schedule import Batches
from pipeline.transform.values import FIRST_KNOWN, UNKNOWN
from tests.training.stepping import one_step, with_labels


@pytest.fixture(scope="module")
def train(bench):
    return read_split(bench.examples_dir, TRAIN)


@pytest.fixture(scope="module")
def learned(bench, train):
    return pl.concat([train, read_split(bench.examples_dir, VALIDATION)])


def test_vocabularies_hold_what_two_users_met_before_the_test_split(bench, config, learned):
    last = learned.group_by("user").agg(last=pl.max("time"))
    events = pl.read_parquet(config.data.behaviors.path).join(
        last, left_on="user_id", right_on="user"
    )
    events = events.filter(pl.col("timestamp") < pl.col("last")).select("user_id", "item_id")
    seen = Counter(item for _, item in {*learned.select("user", "item").rows(), *events.rows()})
    vocabularies = {
        name: set(keys.tolist()) for name, keys in bench.data.encoder.vocabularies.items()
    }
    assert vocabularies["item"] == {content_key(item) for item, count in seen.items() if count > 1}
    assert vocabularies["user"] == set(map(content_key, learned["user"]))
    assert content_key("only in histories") in vocabularies["category"]
    assert vocabularies["kind"] == {content_key("buy"), content_key("view")}


def test_scalers_are_fitted_before_the_test_split(bench, learned):
    depth = np.log1p((learned["time"] + learned["shown_after"]).to_numpy() % 7)
    assert_allclose(bench.data.encoder.scalers["depth"], [depth.mean(), depth.std()], rtol=1e-5)
    assert np.isfinite(bench.data.encoder.scalers["price"]).all()


def test_a_step_touches_only_the_rows_of_its_batch(bench, config):
    config = config.changed(
        {"model.kind": "base", "training.id_dropout": 0, "training.regularization": 0.01}
    )
    learner = new_learner(config, bench.data)
    before, batches = learner.state(), Batches.of(next(bench.data.train.windows()), np.arange(9), 9)
    moved = (one_step(config, learner, batches)["table/item"] != before["table/item"]).any(axis=1)
    [example] = Examples(config, learner.ranker.reach).of(batches)
    read = np.r_[example.batch.candidate, example.batch.event[example.batch.mask]]
    rows = example.rows["item"].numpy()
    assert set(rows[example.batch.item_fields["item"].numpy()[read]]) <= set(np.flatnonzero(moved))
    assert set(np.flatnonzero(moved)) <= set(rows[1:])


def test_the_unknown_rows_are_trained(trained):
    state = trained("base").fitted.state
    for name in ("user", "item", "category", "segment", "Page", "kind"):
        assert state[f"accumulator/{name}"][UNKNOWN].max() > state[f"accumulator/{name}"][0].max()


def test_the_penalty_counts_a_row_once_and_by_its_rarity():
    vectors, counts = (
        tf.constant([[7.0, 7.0], [3.0, 4.0], [3.0, 4.0]]),
        tf.constant([np.inf, 1.0, 100.0]),
    )
    rare, common = (
        penalty(tf.gather(vectors, [0, i]), tf.gather(counts, [0, i]), 0.01) for i in (1, 2)
    )
    assert_allclose([rare, common], [0.125, 0.00125], rtol=1e-6)


def test_example_counts_count_each_impression_once(bench, config, train):
    encoding, counts = bench.data.encoder, example_counts(config, Reach(200), bench.data)["item"]
    events = pl.read_parquet(config.data.behaviors.path)
    for item in ("007", "hidden", "i40"):
        first = events.filter(item_id=item).group_by(user="user_id").agg(first=pl.min("timestamp"))
        # A candidate has its own row from its second user on.
        firsts = train.filter(item=item).group_by("user").agg(pl.min("time"))["time"].sort()
        shown = (pl.col("item") == item) & (pl.col("time") >= min(firsts[1:], default=2**62))
        holds = shown | (pl.col("first") < pl.col("time"))
        row = FIRST_KNOWN + encoding.vocabularies["item"].tolist().index(content_key(item))
        assert counts[row] == len(train.join(first, on="user", how="left").filter(holds))


@pytest.mark.parametrize(
    ("name", "rows", "fades"), [("item", 4, True), ("brand", 1001, True), ("genre", 1000, False)]
)
def test_ids_fade_towards_where_training_began(name, rows, fades):
    table = Table(name, (rows, 1), np.random.default_rng(0))
    for start, faded in ((None, (2, 2.375)), (4, (5, 5))):
        if start:
            table.start_from(*np.full((2, rows, 1), start, "float32"))
        for variable in (table.vectors, table.accumulator):
            variable.assign(tf.fill((rows, 1), 8.0))
        table.fade(0.25)
        after = np.hstack([table.vectors, table.accumulator])
        assert_allclose(after[[UNKNOWN, -1]], [(8, 8), faded if fades else (8, 8)])


def test_the_dense_weights_take_the_steps_of_keras_adam(config):
    random, dense = np.random.default_rng(0), DenseWeights(Ranker(config), 0.01)
    theirs, average = keras.Variable(dense.vector.numpy()), 0
    adam = keras.optimizers.Adam(0.01)
    for weight_in_average in (1, 0.8, 0.7, 0.7):
        gradient = tf.constant(random.normal(size=theirs.shape), tf.float32)
        dense.learn(gradient, dense.moving, tf.constant(0.7))
        adam.apply([gradient], [theirs])
        average += weight_in_average * (theirs.numpy() - average)
    assert_allclose(dense.vector, theirs.numpy(), atol=1e-6)
    assert_allclose(dense.average, average, atol=1e-6)


def test_overfitting_stops_training_and_the_best_checkpoint_is_kept(bench, config):
    eager = {"epochs": 30, "id_dropout": 0, "id_memory": 1, "embedding_learning_rate": 1}
    eager["patience"] = 3  # an epoch whose lead is too small to go on may still be the best
    config = config.changed(
        {"model.kind": "base", **{f"training.{k}": v for k, v in eager.items()}}
    )
    learner = new_learner(config, bench.data)
    fitted = fit(config, bench.data, learner)
    assert fitted.best in fitted.checks[-4:-1]
    assert len(fitted.checks) < 30
    assert fitted.checks[-1].train_loss < fitted.best.train_loss
    learner.restore(fitted.checkpoint)
    again = Validator(config, learner, bench.data).check(0, 0, 0).check
    assert again.merit == pytest.approx(fitted.best.merit)
    assert again.logloss < fitted.checks[-1].logloss


def test_scores_are_right_after_keeping_a_tenth_of_the_negatives(bench, config):
    random = np.random.default_rng(0)
    train, validation = (
        (random.random(split.impressions) < 0.02).astype(int)
        for split in (bench.data.train, bench.data.newest)
    )
    data = with_labels(bench.data, validation, train)
    settings = {"keep_negatives": 0.1, "calibrate": False, "epochs": 4, "batch_size": 64}
    config = config.changed(
        {"model.kind": "base", **{f"training.{k}": v for k, v in settings.items()}}
    )
    learner = new_learner(config, data)
    fitted = fit(config, data, learner)
    learner.restore(fitted.state)
    logits, _ = Validator(config, learner, data).logits()
    assert Calibration().probability(logits).mean() > 0.1
    assert fitted.calibrations["label"].probability(logits).mean() == pytest.approx(0.02, abs=0.007)


def test_calibration_recovers_a_known_scale_and_shift():
    random = np.random.default_rng(0)
    logit = random.normal(0, 2, 100_000)
    label = random.random(len(logit)) < Calibration(0.6, -1.5).probability(logit)
    assert_allclose(
        Calibration(1, -0.7).refitted(logit, label, 1 + 0 * logit), [0.6, -1.5], atol=0.03
    )


@pytest.mark.parametrize(
    "settings",
    [
        {
            "model.sessions": 1,
            "model.session_length": 1,
            "model.user_id": False,
            "features.tags.in_history": False,
            "features.category.in_history": False,
        },
        {
            "model.kind": "din",
            "model.history_length": 1,
            "model.dropout": 0.2,
            "training.mixed_precision": True,
        },
        {"model.kind": "din", "training.batch_size": 2048},  # compiled, with padded pairs
        pytest.param({"model.kind": "dien", "model.history_length": 1}, marks=pytest.mark.slow),
        pytest.param({"model.kind": "bst", "model.history_length": 1}, marks=pytest.mark.slow),
    ],
    ids=[
        "smallest DSIN",
        "smallest DIN in bfloat16",
        "compiled DIN",
        "smallest DIEN",
        "smallest BST",
    ],
)
def test_it_trains(bench, config, settings):
    config = config.changed(settings | {"training.epochs": 9})
    steps = Steps(config, bench.data, new_learner(config, bench.data))
    schedule = steps.schedule(bench.data.train)
    losses = [loss for _, loss in islice(chain(*(steps.through(schedule) for _ in range(9))), 40)]
    assert np.mean(losses[-10:]) < losses[0] - 0.1


def test_a_long_epoch_tells_how_long_it_has_to_go(monkeypatch):
    clock, lines = iter(range(0, 1000, 8)), []
    monkeypatch.setattr(fitting, "time", SimpleNamespace(perf_counter=lambda: next(clock)))
    monkeypatch.setattr(fitting.log, "info", lambda text, *values: lines.append(text % values))
    assert fitting._mean_loss(((1, loss) for loss in range(5)), "epoch 2", 30) == 2
    assert lines == ["  epoch 2: 10%, and about 0:03:36 to go"]


def test_one_seed_gives_one_model(trained, bench):
    first = trained("din")
    again, _ = bench.train(first.config)
    for name, values in first.fitted.state.items():
        np.testing.assert_array_equal(again.state[name], values)
