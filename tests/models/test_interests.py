"""Each interest against the papers' equations, worked out one impression at a time."""

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

from pipeline.interest import History, Shared
from pipeline.trainer.layers.backend import Tricks, using
from pipeline.trainer.layers.fields import Scaler, embed
from pipeline.trainer.layers.similar_events import SimilarEvents
from pipeline.trainer.models.dien import auxiliary_loss
from pipeline.trainer.models.ranker import Ranker
from tests.ingestion.harness import configure
from tests.models import equations

WIDTH = 8
HISTORIES = [[3, 1, 2], [], [1], [4, 4]]  # sessions' lengths, oldest first
SHOWN = [0, 0, 1, 1, 2, 2, 3, 3]


def configured(**model):
    settings = {"embedding": WIDTH, "heads": 2, "attention": [6, 4], "mlp": [5], **model}
    return configure("unused").changed({f"model.{key}": value for key, value in settings.items()})


@pytest.fixture(params=["packed", "padded", "one history"])
def interests(request, batch_of, scramble, random):
    """The layer, its outputs, and each impression's candidate, events and their ages."""
    shown = [0, 0, 0] if request.param == "one history" else SHOWN

    def run(**model):
        config = configured(**model)
        ranker = Ranker(config)
        batch, layer = batch_of(config, ranker.reach, HISTORIES, shown), scramble(ranker.interest)
        vectors = tf.constant(random.normal(size=(40, WIDTH)), "float32")
        shared = Shared(vectors, *(getattr(batch, name) for name in Shared._fields[1:]))
        candidates = tf.gather(vectors, batch.candidate)
        with using(Tricks(fixed_shapes=request.param == "padded")):
            outputs = layer(candidates, history=History(shared)).interests
        cases = []
        for candidate, history in zip(candidates.numpy(), shown, strict=True):
            sessions = HISTORIES[history]
            pauses = [1 if place else 86_400 for size in sessions for place in range(size)]
            ages = 5 + np.cumsum([0, *pauses[:0:-1]])[: len(pauses)]
            events = vectors.numpy()[batch.event[history][batch.mask[history]]]
            cases.append((candidate, events, ages, sessions))
        return layer, np.stack(outputs, 1), cases

    return run


def test_a_plain_layer_gets_each_impressions_own_history(batch_of):
    config = configured(kind="din", history_length=3)
    batch = batch_of(config, Ranker(config).reach, [[1, 1], []], [0, 1, 0])
    vectors = tf.cast(batch.item_fields["item"], "float32")[:, None]
    history = History(Shared(vectors, *(getattr(batch, name) for name in Shared._fields[1:])))
    assert history.events[..., 0].numpy().tolist() == [[3, 2, 0], [0, 0, 0], [3, 2, 0]]
    assert history.ages[history.mask].numpy().tolist() == pytest.approx([5, 86_405] * 2)


@pytest.mark.parametrize("pooling", ["sum", "mean"])
def test_base(interests, pooling):
    _, outputs, cases = interests(kind="base", pooling=pooling)
    for [output], (_, events, *_) in zip(outputs, cases, strict=True):
        divisor = max(len(events), 1) if pooling == "mean" else 1
        assert_allclose(output, events.sum(0) / divisor, atol=1e-6)


@pytest.mark.parametrize(
    "model", [{}, {"paper": True}, {"softmax": True, "activation": "prelu"}], ids=str
)
def test_din(interests, model):
    layer, outputs, cases = interests(kind="din", **model)
    for [output], (candidate, events, ages, _) in zip(outputs, cases, strict=True):
        if not len(events):
            assert not output.any()
            continue
        weights = np.array([equations.local_activation(layer.unit, candidate, e) for e in events])
        weights = equations.softmax(weights) if model.get("softmax") else weights
        expected = (weights * equations.age_gain(layer.gain, ages)) @ events
        assert_allclose(output, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(("kind", "kinds"), [("din", 0), ("din", 2), ("dsin", 2), ("base", 0)])
def test_leaving_out_padding_and_repeated_pairs_changes_no_gradient(
    batch_of, scramble, random, kind, kinds
):
    """With three items, most pairs repeat."""
    config = configured(kind=kind)
    ranker = scramble(Ranker(config))
    batch = batch_of(config, ranker.reach, [*HISTORIES, [7]], [*SHOWN, 4], items=3, kinds=kinds)
    tables = {n: tf.constant(random.normal(size=(5, WIDTH)), "float32") for n in ("item", "kind")}
    tables["user"] = tables["kind"]

    def logits_and_gradients(tricks):
        sources = [tables["item"], *(weight.value for weight in ranker.trainable_weights)]
        with tf.GradientTape() as tape, using(tricks):
            tape.watch(sources)
            logit = ranker(batch, tables, training=True).logits["label"]
        return [logit, *map(tf.convert_to_tensor, tape.gradient(logit, sources))]

    packed, padded = (logits_and_gradients(Tricks(fixed_shapes=each)) for each in (False, True))
    for got, wanted in zip(packed, padded, strict=True):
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
    for output, (candidate, events, ages, sessions) in zip(outputs, cases, strict=True):
        if not len(events):
            assert not output.any()
            continue
        bounds = np.cumsum(sessions[::-1])[:-1]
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


@pytest.mark.parametrize("paper", [False, True])
def test_dien(interests, paper):
    layer, outputs, cases = interests(kind="dien", paper=paper)
    for [output], (candidate, events, ages, _) in zip(outputs, cases, strict=True):
        if not len(events):
            assert not output.any()
            continue
        states = equations.gru(layer.extractor, events[::-1], np.ones(len(events)))
        logits = states @ (candidate @ equations.values(layer.kernel)[0])
        if not paper:
            logits += 5 * equations.values(layer.age_logit)[0][np.log1p(ages[::-1]).astype(int)]
        evolved = equations.gru(layer.evolver, states, equations.softmax(logits))
        assert_allclose(output, evolved[-1], rtol=1e-4, atol=1e-4)


def test_diens_state_is_to_tell_its_next_event_from_anothers(random):
    """Only the older event of the first history has a next one."""
    states, events = random.normal(size=(2, 2, 2, WIDTH)).astype("float32")
    real = np.array([[1, 1], [1, 0]], "float32")
    own, other = equations.sigmoid(events[0] @ states[1, 0])
    assert_allclose(auxiliary_loss(states, events, real), -np.log(own * (1 - other)), rtol=1e-4)


def test_bst(interests):
    layer, outputs, cases = interests(kind="bst")
    [positions] = equations.values(layer.positions)
    for output, (candidate, events, ages, _) in zip(outputs, cases, strict=True):
        tokens = np.r_[[candidate], events] + 5 * positions[[-1, *np.log1p(ages).astype(int)]]
        x = equations.transformer(layer, tokens)
        assert_allclose(output, [x[0], x[1:].sum(0) / max(len(events), 1)], rtol=1e-4, atol=1e-4)


def encoding(layer, k, length):
    if layer.model.encoding == "bias":
        w_k, w_t, w_c = equations.values(*layer.encoding.weights)
        return w_k[k] + w_t[:length] + w_c
    angle = np.arange(length)[:, None] / 10_000 ** (np.arange(0, WIDTH, 2) / WIDTH)
    return np.stack([np.sin(angle), np.cos(angle)], 2).reshape(length, WIDTH)


def test_the_ranker_joins_candidate_user_interest_and_their_product(batch_of, scramble, random):
    config = configured(kind="base", counts=False, similar_events=0, item_record=False)
    ranker = scramble(Ranker(config))
    batch = batch_of(config, ranker.reach, [[2]], [0])
    tables = {name: random.normal(size=(5, WIDTH)).astype("float32") for name in ("item", "user")}
    candidate, pooled = tables["item"][4], tables["item"][2] + tables["item"][3]
    joined = np.concatenate([candidate, tables["user"][1], pooled, pooled * candidate])
    expected = equations.mlp(ranker.heads["label"], joined)
    assert_allclose(ranker(batch, tables).logits["label"], [expected], atol=1e-5)


def test_similar_events_are_weighed_within_each_kind(scramble, random):
    layer = SimilarEvents()
    layer.build((None, WIDTH))
    [kernel] = equations.values(*scramble(layer).weights)
    query, events = random.normal(size=(1, WIDTH)), random.normal(size=(1, 2, 3, WIDTH))
    real = np.array([[[True, True, False], [False] * 3]])
    mean = equations.softmax(events[0, 0, :2] @ (query[0] @ kernel)) @ events[0, 0, :2]
    expected = np.r_[mean, 0 * mean, mean * query[0], 0 * mean]
    assert_allclose(
        layer(query, events.reshape(6, WIDTH), np.arange(6).reshape(1, 2, 3), real),
        [expected],
        atol=1e-5,
    )


def test_a_list_is_the_mean_of_its_values_and_a_number_is_imputed():
    table = np.array([[9.0], [1.0], [3.0]], "float32")
    assert embed(np.array([[1, 2, 0], [0, 0, 0]]), table).numpy().tolist() == [[2], [0]]
    numbers = np.array([np.nan, 2, 99], "float32")
    assert Scaler((1, 2))(numbers).numpy().tolist() == [[0, 1], [0.5, 0], [5, 0]]


@pytest.mark.parametrize(
    "histories", [[[]], [[1, 1], [1]], [[10] * 5], [[], [1], [10, 3]]], ids=str
)
@pytest.mark.parametrize("kind", ["din", "dsin", "dien", "bst"])
def test_loss_and_gradients_are_finite(batch_of, scramble, random, kind, histories):
    config = configured(kind=kind, softmax=True)
    ranker = Ranker(config)
    batch = batch_of(config, ranker.reach, histories, sorted([*range(len(histories))] * 2))
    for _ in range(5):
        tables = {
            n: tf.constant(random.normal(size=(60, WIDTH)), "float32") for n in ("item", "user")
        }
        with tf.GradientTape() as tape:
            tape.watch(tables)
            loss = tf.reduce_sum(
                tf.nn.softplus(ranker(batch, tables, training=True).logits["label"])
            )
        gradients = tape.gradient(loss, [*tables.values(), *ranker.trainable_weights])
        assert all(np.isfinite(tf.convert_to_tensor(each)).all() for each in [loss, *gradients])
        scramble(ranker)
