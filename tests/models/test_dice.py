"""Dice against its equation, and its hand-written gradient against autodiff."""

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

from pipeline.trainer.layers.activations import Dice
from pipeline.trainer.layers.backend import Tricks, using
from pipeline.trainer.layers.mlp import Mlp
from tests.models import equations


@pytest.fixture
def dice():
    layer = Dice()
    layer.build((None, 3))
    layer.alpha.assign([0.2, -0.5, 1.0])
    return layer


@pytest.mark.parametrize("fused", [False, True])
def test_a_row_trains_as_its_copies_would(dice, random, fused):
    copies = [1, 3, 0, 1, 2, 0, 1, 5]
    each = np.repeat(np.arange(8), copies)
    s, upstream = (tf.constant(random.normal(2, 3, (n, 3)), tf.float32) for n in (8, len(each)))
    with tf.GradientTape(persistent=True) as tape, using(Tricks(compiled_dice=fused)):
        tape.watch(s)
        y, rows = tf.gather(dice(s, tf.constant(copies)), each), tf.gather(s, each)
        mean, variance = tf.nn.moments(rows, 0)
        p = tf.sigmoid((rows - mean) / tf.sqrt(variance + 1e-8))
        plain = p * rows + (1 - p) * dice.alpha.value * rows
    rows = rows.numpy()
    expected = equations.dice(rows, dice.alpha.numpy(), rows.mean(0), rows.var(0))
    assert_allclose(y, expected, atol=1e-5)
    ours, autodiff = (tape.gradient(out, [s, dice.alpha.value], upstream) for out in (y, plain))
    for got, wanted in zip(ours, autodiff, strict=True):
        assert_allclose(*map(tf.convert_to_tensor, (got, wanted)), rtol=1e-5, atol=1e-5)


def test_the_moments_are_right_after_a_single_batch(dice, random):
    s = random.normal(50, 10, (200, 3)).astype("float32")
    dice(s)
    assert_allclose([dice.mean.numpy(), dice.variance.numpy()], [s.mean(0), s.var(0)], rtol=1e-5)


def test_an_mlp_scores_as_it_trained_after_a_single_batch(random):
    mlp = Mlp([3], "dice")
    x = random.normal(50, 10, (200, 5)).astype("float32")
    trained = mlp(x, training=True)
    assert_allclose(mlp(x), trained, atol=1e-3)


def test_a_batch_with_no_rows_leaves_the_moments_alone(dice):
    dice(np.array([[1.0, 2, 3], [3, 6, 9]], "float32"))
    dice(np.zeros((0, 3), "float32"))
    assert_allclose([dice.mean.numpy(), dice.variance.numpy()], [[2, 4, 6], [1, 4, 9]])


@pytest.mark.parametrize("activation", ["relu", "prelu", "dice"])
def test_the_mlp_at_inference(activation, scramble, random):
    mlp = Mlp([6, 4], activation, dropout=0.5)
    mlp.build((None, 5))
    scramble(mlp)
    if activation == "dice":
        mlp.activations[0].alpha.assign([1, 0.9999, -1, 0, 0.3, 2])  # folding divides by 1 - alpha
    x = random.normal(size=(7, 5)).astype("float32")
    assert_allclose(mlp(x), equations.mlp(mlp, x), atol=1e-5)
    assert not np.allclose(mlp(x, training=True), mlp(x, training=True))
