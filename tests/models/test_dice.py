"""Dice against its equation, and its hand-written gradient against autodiff."""

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

from pipeline.trainer.layers.activations import Dice
from pipeline.trainer.layers.mlp import Mlp
from tests.models import equations


@pytest.fixture
def dice():
    layer = Dice()
    layer.build((None, 3))
    layer.alpha.assign([0.2, -0.5, 1.0])
    return layer


@pytest.mark.parametrize("fused", [False, True])
def test_training_uses_the_moments_of_the_real_rows(dice, random, fused):
    if fused:
        dice.fuse(lambda function: tf.function(function, jit_compile=True))
    s, upstream = tf.constant(random.normal(2, 3, (2, 12, 3)), tf.float32)
    real = np.arange(12) < 9
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(s)
        y = dice(s, real, training=True)[:9]
        mean, variance = tf.nn.moments(s[:9], 0)
        p = tf.sigmoid((s[:9] - mean) / tf.sqrt(variance + 1e-8))
        plain = p * s[:9] + (1 - p) * dice.alpha.value * s[:9]
    rows = s.numpy()[:9]
    expected = equations.dice(rows, dice.alpha.numpy(), rows.mean(0), rows.var(0))
    assert_allclose(y, expected, atol=1e-5)
    ours, autodiff = (tape.gradient(out, [s, dice.alpha.value], upstream[:9]) for out in (y, plain))
    for got, wanted in zip(ours, autodiff, strict=True):
        assert_allclose(got, wanted, atol=1e-5)


def test_inference_is_right_after_a_single_batch(dice, random):
    s = random.normal(50, 10, (200, 3)).astype("float32")
    trained = dice(s, training=True)
    assert_allclose(dice(s), trained, rtol=1e-5)


def test_a_batch_with_no_rows_leaves_the_moments_alone(dice):
    dice(np.array([[1.0, 2, 3], [3, 6, 9]], "float32"), training=True)
    dice(np.zeros((0, 3), "float32"), training=True)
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
