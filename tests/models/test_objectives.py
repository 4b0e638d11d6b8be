"""Experts, funnels and vectors, against their equations."""

import numpy as np
from numpy.testing import assert_allclose
from scipy.special import logit as logit_of

from pipeline.config.labels import Label
from pipeline.trainer.calibration import Calibration, final_logits
from pipeline.trainer.layers.experts import Experts
from pipeline.trainer.layers.fields import Projection
from tests.models.equations import sigmoid, softmax, values


def test_each_objective_mixes_the_experts_by_its_own_gate(scramble, random):
    layer, x = Experts(experts=3, width=4, objectives=2), random.normal(size=5)
    layer.build((None, 5))
    kernel, bias, gates = values(*scramble(layer).weights)
    experts = np.split(np.maximum(x @ kernel + bias, 0), 3)
    expected = [[softmax(x @ gate) @ experts] for gate in np.split(gates, 2, 1)]
    assert_allclose(layer(x[None]), expected, atol=1e-5)


def test_a_funnel_is_the_product_of_its_steps_and_of_being_seen():
    labels = [Label("a", "a"), Label("b", "b", after="a"), Label("c", "c")]
    a, b, c, seen = np.array([[-30, 0.5, 9], [-30, -1, 9], [1, 2, 3], [2, 0, 9]])
    final = final_logits(labels, {"a": a, "b": b, "c": c}, {"a": seen}, {"b": Calibration(2, 1)})
    clicked = sigmoid(a) * sigmoid(seen)
    assert_allclose(sigmoid(final["a"]), clicked)
    assert_allclose(sigmoid(final["b"]), clicked * sigmoid(2 * b + 1))
    assert_allclose(final["c"], c)


def test_a_step_is_calibrated_on_the_product(random):
    logit, before = random.normal(0, 2, 200_000), random.uniform(0.1, 0.9, 200_000)
    label = random.random(len(logit)) < before * sigmoid(0.6 * logit - 1.5)
    fitted = Calibration().refitted(logit, label, np.ones(len(logit)), logit_of(before))
    assert_allclose(fitted, [0.6, -1.5], atol=0.03)


def test_a_vector_is_its_direction_and_length_or_else_missing(scramble):
    layer = scramble(Projection(2, 3))
    kernel, (by_length, missing) = values(*layer.weights)
    given = np.array([[3, 4], [0, 0], [np.nan, 1], [np.inf, 1]], "float32")
    assert_allclose(
        layer(given), [[0.6, 0.8] @ kernel + np.log(6) * by_length, *[missing] * 3], atol=1e-6
    )
