"""Base, DIN and DSIN against the papers' equations, worked out one impression at a time."""

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

from pipeline.trainer.layers.fields import embed, impute
from pipeline.trainer.models.batch import DistinctPairs
from pipeline.trainer.models.ranker import Ranker
from tests.ingestion.harness import configure
from tests.models import equations

WIDTH = 8
HISTORIES = [[3, 1, 2], [], [1], [4, 4]]  # sessions' lengths, oldest first
SHOWN = [0, 0, 1, 1, 2, 2, 3, 3]


def configured(**model):
    settings = {"embedding": WIDTH, "heads": 2, "attention": [6, 4], "mlp": [5], **model}
    return configure("unused").changed({f"model.{key}": value for key, value in settings.items()})


@pytest.fixture
def interests(batch_of, scramble, random):
    """The layer, its outputs, and each impression's candidate, events and their ages."""

    def run(is_request=False, **model):
        config = configured(**model)
        batch = batch_of(config, HISTORIES, SHOWN, is_request)
        layer = scramble(Ranker(config).interest)
        candidates = random.normal(size=(len(SHOWN), WIDTH)).astype("float32")
        events = random.normal(size=(len(batch.event_history), WIDTH)).astype("float32")
        outputs, _ = layer(candidates, events, batch)
        cases = []
        for candidate, history in zip(candidates, SHOWN, strict=True):
            pauses = [
                1 if place else 86_400 for size in HISTORIES[history] for place in range(size)
            ]
            ages = 5 + np.cumsum([0, *pauses[:0:-1]])[: len(pauses)]
            cases.append((candidate, events[batch.event_history.numpy() == history], ages))
        return layer, np.stack(outputs, 1), cases

    return run


@pytest.mark.parametrize("pooling", ["sum", "mean"])
def test_base(interests, pooling):
    _, outputs, cases = interests(kind="base", pooling=pooling)
    for [output], (_, events, _) in zip(outputs, cases, strict=True):
        divisor = max(len(events), 1) if pooling == "mean" else 1
        assert_allclose(output, events.sum(0) / divisor, atol=1e-6)


@pytest.mark.parametrize("is_request", [False, True])
@pytest.mark.parametrize(
    "model", [{}, {"paper": True}, {"softmax": True, "activation": "prelu"}], ids=str
)
def test_din(interests, model, is_request):
    layer, outputs, cases = interests(is_request, kind="din", **model)
    for [output], (candidate, events, ages) in zip(outputs, cases, strict=True):
        if not len(events):
            assert not output.any()
            continue
        weights = np.array([equations.local_activation(layer.unit, candidate, e) for e in events])
        weights = equations.softmax(weights) if model.get("softmax") else weights
        expected = (weights * equations.age_gain(layer.gain, ages)) @ events
        assert_allclose(output, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(("kinds", "distinct"), [(0, 7), (2, 30)])
def test_din_trains_on_a_repeated_pair_once_with_the_same_result(
    batch_of, scramble, random, kinds, distinct
):
    """Candidates 0 and 1 meet all three items, and candidate 2 meets one."""
    config = configured(kind="din")
    shared = batch_of(config, HISTORIES, SHOWN, items=3, kinds=kinds)
    pairs = shared.layout
    assert (len(pairs.event), len(pairs.distinct.event)) == (30, distinct)
    each = DistinctPairs(pairs.impression, pairs.event, tf.ones_like(pairs.event))
    apart = shared._replace(layout=pairs._replace(same_as=tf.range(30), distinct=each))
    ranker = scramble(Ranker(config))
    tables = {n: tf.constant(random.normal(size=(5, WIDTH)), "float32") for n in ("item", "kind")}
    tables["user"] = tables["kind"]

    def logits_and_gradients(batch):
        sources = [tables["item"], *(weight.value for weight in ranker.trainable_weights)]
        with tf.GradientTape() as tape:
            tape.watch(sources)
            logit = ranker(batch, tables, training=True).logit
        return [logit, *map(tf.convert_to_tensor, tape.gradient(logit, sources))]

    for got, wanted in zip(logits_and_gradients(shared), logits_and_gradients(apart), strict=True):
        assert_allclose(got, wanted, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(
    "model",
    [
        {},
        {"paper": True},
        {"paper": True, "encoding": "position"},
        {"lstm_layers": 0},
        {"lstm_layers": 2, "session_activation": "mlp"},
    ],
    ids=str,
)
def test_dsin(interests, model):
    layer, outputs, cases = interests(kind="dsin", **model)
    assert outputs.shape[1] == (1 if model.get("lstm_layers") == 0 else 2)
    for output, (candidate, events, ages), history in zip(outputs, cases, SHOWN, strict=True):
        if not len(events):
            assert not output.any()
            continue
        bounds = np.cumsum(HISTORIES[history][::-1])[:-1]
        encoded = [s + encoding(layer, k, len(s)) for k, s in enumerate(np.split(events, bounds))]
        states = evolved = np.array(
            [equations.session_interest(layer.extractor, s) for s in encoded]
        )
        for lstm in layer.lstms:
            evolved = equations.bi_lstm(lstm, evolved)
        for n, (got, values) in enumerate(zip(output, (states, evolved), strict=False)):
            weights = equations.session_weights(layer.units[n], candidate, values)
            if layer.ages:
                weights = equations.session_age(layer.ages[n], weights, ages[[0, *bounds]])
            assert_allclose(got, weights @ values, rtol=1e-4, atol=1e-4)


def encoding(layer, k, length):
    if layer.settings.encoding == "bias":
        w_k, w_t, w_c = equations.values(*layer.encoding.weights)
        return w_k[k] + w_t[:length] + w_c
    angle = np.arange(length)[:, None] / 10_000 ** (np.arange(0, WIDTH, 2) / WIDTH)
    return np.stack([np.sin(angle), np.cos(angle)], 2).reshape(length, WIDTH)


def test_the_ranker_joins_candidate_user_interest_and_their_product(batch_of, scramble, random):
    config = configured(kind="base")
    batch, ranker = batch_of(config, [[2]], [0]), scramble(Ranker(config))
    tables = {name: random.normal(size=(5, WIDTH)).astype("float32") for name in ("item", "user")}
    candidate, pooled = tables["item"][4], tables["item"][2] + tables["item"][3]
    joined = np.concatenate([candidate, tables["user"][1], pooled, pooled * candidate])
    assert_allclose(ranker(batch, tables).logit, [equations.mlp(ranker.mlp, joined)], atol=1e-5)


def test_a_list_is_the_mean_of_its_values_and_a_number_is_imputed():
    table = np.array([[9.0], [1.0], [3.0]], "float32")
    assert embed(np.array([[1, 2, 0], [0, 0, 0]]), table).numpy().tolist() == [[2], [0]]
    numbers = np.array([np.nan, 0.5, 99], "float32")
    assert impute(numbers).numpy().tolist() == [[0, 1], [0.5, 0], [5, 0]]


@pytest.mark.parametrize(
    "histories", [[[]], [[1, 1], [1]], [[10] * 5], [[], [1], [10, 3]]], ids=str
)
@pytest.mark.parametrize("kind", ["din", "dsin"])
def test_loss_and_gradients_are_finite(batch_of, scramble, random, kind, histories):
    config = configured(kind=kind, softmax=True)
    batch, ranker = (
        batch_of(config, histories, sorted([*range(len(histories))] * 2)),
        Ranker(config),
    )
    for _ in range(5):
        tables = {
            n: tf.constant(random.normal(size=(60, WIDTH)), "float32") for n in ("item", "user")
        }
        with tf.GradientTape() as tape:
            tape.watch(tables)
            loss = tf.reduce_sum(tf.nn.softplus(ranker(batch, tables, training=True).logit))
        gradients = tape.gradient(loss, [*tables.values(), *ranker.trainable_weights])
        assert all(np.isfinite(tf.convert_to_tensor(each)).all() for each in [loss, *gradients])
        scramble(ranker)
