"""The exported graph, in a graph-mode Session: the faults that other implementations have had."""

import json
import re
import shutil
import subprocess
import sys
from copy import copy
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

from pipeline.components.serving_check import check_servable
from pipeline.errors import DinflowError
from pipeline.evaluation.requests import Caller
from pipeline.evaluation.scoring import score_split
from pipeline.records import VALIDATION, content_key
from pipeline.trainer.fit import Validator, new_learner
from serving.client import RankingClient
from serving.limits import MERGED_ROWS
from serving.request import RankingRequest
from serving.saved_model import LoadedModel
from serving.server import EmbeddedServer
from tests.training.awkward_log import NOW, ODD_IDS, request

HISTORY = [("i30", 10), ("i31", 20), ("i32", 30), ("i33", 90_000), ("i34", 90_010)]
ITEMS = ["i22", "i23", "i30"]


@pytest.fixture(params=["base", "din", "dsin", "dien", "bst"])
def model(request, trained):
    return trained(request.param)


def scores(model, *arguments, **options):
    return model.run(**request(*arguments, **options))["score"][0]


def test_the_graph_scores_as_training_did(model, bench):
    learner = new_learner(model.config, bench.data)
    learner.restore(model.fitted.state)
    data = copy(bench.data)
    records = model.fitted.item_records[data.validation.impressions["item"]]
    data.validation = data.validation.with_item_records(records)
    logits, _ = Validator(model.config, learner, data).logits()
    exported = score_split(
        Caller(model.model, model.config, model.config), bench.examples_dir, VALIDATION
    )["score"]
    assert_allclose(
        np.sort(model.fitted.calibrations["label"].probability(logits)), exported.sort(), atol=1e-5
    )


def test_padding_and_order_change_no_score(model):
    plain = scores(model, ITEMS, HISTORY)
    assert_allclose(scores(model, ITEMS, HISTORY[::-1], width=50), plain, atol=1e-6)
    assert_allclose(scores(model, ITEMS, width=5), scores(model, ITEMS), atol=1e-6)


def test_the_third_event_counts_and_later_ones_do_not(model):
    plain = scores(model, ITEMS, HISTORY)
    changed = [*HISTORY[:2], ("i23", 30), *HISTORY[3:]]
    assert np.abs(scores(model, ITEMS, changed) - plain).max() > 1e-4
    assert_allclose(scores(model, ITEMS, [*HISTORY, ("i23", 0), ("i22", -9)]), plain, atol=1e-6)


def test_a_score_does_not_depend_on_its_neighbours(model):
    alone = scores(model, ["i22"], HISTORY)
    assert_allclose(scores(model, [f"i{n}" for n in range(22, 522)], HISTORY)[:1], alone, atol=1e-6)
    rows = [request(["i23"], user="u2", width=5), request(["i22"], HISTORY)]
    together = model.run(**{name: np.concatenate([row[name] for row in rows]) for name in rows[0]})
    assert_allclose(together["score"], [scores(model, ["i23"], user="u2"), alone], atol=1e-6)


def test_a_request_that_is_scored_in_parts_is_the_sum_of_its_rows(model):
    rows = [request(ITEMS * 2000, HISTORY[:n], width=5, user=f"u{n}") for n in (5, 2)]
    both = {name: np.concatenate([row[name] for row in rows]) for name in rows[0]}
    together = model.run("explain", **both)
    for number, events in enumerate((5, 2)):
        alone = model.run("explain", **request(ITEMS, HISTORY[:events], width=5, user=f"u{events}"))
        assert_allclose(together["history_group"][number], alone["history_group"][0])
        for name in ("score", "attention"):
            assert_allclose(together[name][number, -3:], alone[name][0], atol=1e-5)


def test_the_export_holds_transforms_vocabularies_and_no_raw_id(trained, bench):
    def assets(folder):
        return {file.name: file.read_bytes() for file in Path(folder, "assets").iterdir()}

    folder = trained("din").model.path
    assert assets(folder) == assets(f"{bench.graph_dir}/transform_fn")
    assert {"item.keys", "user.keys", "tags.keys"} <= assets(folder).keys()
    stored = b"".join(file.read_bytes() for file in folder.rglob("*") if file.is_file())
    assert b"only in histories" not in stored


def test_new_ids_and_broken_numbers_get_finite_scores(model):
    broken = request(["new", *ODD_IDS[:3]], [("newer", 5)], user="newest")
    broken["depth"][0, :3] = np.nan, np.inf, -1e38
    score = model.run(**broken)["score"]
    assert ((score > 0) & (score < 1)).all()
    assert scores(model, [], HISTORY).shape == (0,)


def test_item_features_describe_only_what_the_catalogue_lacks(model):
    given = request(["unsold", "new", "i22"], HISTORY)
    features = {
        "category": np.array([[b"c1"] * 3], object),
        "tags": np.array([[b"t2 | t1"] * 3], object),
        "price": np.full((1, 3), 5, np.float32),
    }
    plain, described = (
        model.run(**given)["score"][0],
        model.run("with_item_features", **given, **features)["score"][0],
    )
    assert abs(plain[1] - plain[0]) > 1e-4
    assert_allclose(described, plain[[0, 0, 2]], atol=1e-6)


def test_a_new_item_brings_its_features_to_the_history_too(model):
    """`unsold` has these features and no embedding, and the catalogue has the last word on i31."""

    def with_event(item):
        return request(ITEMS, [("i31", 20), (item, 10)], width=3)

    features = {
        "category": np.array([[b"c1"] * 3], object),
        "tags": np.array([[b"t1|t2"] * 3], object),
    }
    features |= {f"history_{name}": values for name, values in features.items()}
    features["price"] = np.ones((1, 3), np.float32)
    known, plain = (model.run(**with_event(item))["score"] for item in ("unsold", "new"))
    assert np.abs(known - plain).max() > 1e-4
    described = model.run("with_event_features", **with_event("new"), **features)["score"]
    assert_allclose(described, known, atol=1e-6)


def test_one_label_has_one_score(trained):
    signatures = trained("din").model.signatures
    assert set(signatures["serving_default"].inputs) == set(request(ITEMS))
    for name in ("serving_default", "with_item_features"):
        assert set(signatures[name].outputs) == {"score"}
    assert set(signatures["explain"].outputs) == {"score", "attention", "history_group"}


def test_explain_groups_events_by_position(model):
    given = request(ITEMS, [HISTORY[3], ("i1", -1), *HISTORY[:2]], width=5)
    outputs = model.run("explain", **given)
    by_session = model.config.model.kind == "dsin"
    assert outputs["history_group"].tolist() == [
        [1, -1, 0, 0, -1] if by_session else [2, -1, 0, 1, -1]
    ]
    unused = model.config.model.history_length - 3
    used = [True, True, False, False, False] if by_session else [True] * 3 + [False] * unused
    assert (outputs["attention"][0] != 0).tolist() == [used] * 3
    assert_allclose(outputs["score"], model.run(**given)["score"], atol=1e-6)


@pytest.fixture(scope="module")
def stock_model(trained):
    """With the whole graph optimised, as TensorFlow Serving has it."""
    path, session = trained("din").model.path, tf.compat.v1.Session
    with mock.patch("tensorflow.compat.v1.Session", lambda graph, config: session(graph=graph)):
        return LoadedModel(path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"Page": np.array([[b"home"]], object)}, r"Page must have the shape \[B, N\]"),
        ({"history_kind": np.array([[b"view"]], object)}, r"history_kind must have the shape"),
        ({"time": np.array([NOW, NOW])}, r"time must have the shape \[B\]"),
        ({"time": np.array([[NOW]])}, r"time must have the shape \[B\]"),
        ({"time": np.array(NOW)}, r"time must have the shape \[B\]"),
        ({"Page": np.array([b"home"] * len(ITEMS), object)}, r"Page must have the shape"),
        ({"history_length": np.array([6])}, "history_length must be between 0 and"),
        ({"history_length": np.array([-1])}, "history_length must be between 0 and"),
        ({"time": np.array([NOW // 1000])}, "not seconds or microseconds"),
        ({"history_time": np.full((1, 5), NOW * 1000)}, "not seconds or microseconds"),
        (request(["i1"] * 20_001), "At most 20000 candidates"),
        (request(["i1"], width=1_000_001), "At most 1000000 history entries"),
    ],
    ids=range(12),
)
def test_a_bad_request_is_an_invalid_argument(trained, stock_model, change, message):
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        trained("din").run(**request(ITEMS, HISTORY) | change)
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        stock_model.run("serving_default", request(ITEMS, HISTORY) | change)


def test_a_full_batch_of_the_shipped_size_gives_each_row_its_own_scores(trained):
    shipped = Path(__file__).parents[2] / "serving/config/batching.config"
    rows = int(re.search(r"max_batch_size { value: (\d+)", shipped.read_text())[1])
    assert rows == MERGED_ROWS
    one = request(ITEMS * (2000 // len(ITEMS)), HISTORY)
    merged = trained("base").run(**{name: np.repeat(each, rows, 0) for name, each in one.items()})
    alone = trained("base").run(**one)["score"]
    np.testing.assert_allclose(merged["score"], alone.repeat(rows, 0), atol=1e-5)


@pytest.mark.slow
def test_any_request_within_the_limits_fits_in_two_gib(model):
    """As rows, candidates and events, from the most users to the most candidates."""
    script = """if True:
        import resource, sys, numpy as np, psutil, pytest
        from serving.saved_model import LoadedModel
        from tests.training.awkward_log import NOW, request
        model, random = LoadedModel(sys.argv[1]), np.random.default_rng(0)
        model.warm_up()
        limit = psutil.Process().memory_info().data + 2**31
        resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
        def ask(rows, candidates, events):
            one = request(["i1"] * candidates, width=events)
            given = {name: np.repeat(values, rows, 0) for name, values in one.items()}
            for name in ("item", "history_item"):
                ids = random.integers(400, size=given[name].shape)
                given[name] = np.array([b"i%d" % n for n in range(400)], object)[ids]
            pauses = np.where((np.arange(events) % 10 == 0) & (np.arange(events) < 50), 10**7, 999)
            given["history_time"][:] = NOW - pauses.cumsum()
            given["history_length"][:] = events
            for signature in ("serving_default", "explain"):
                assert np.isfinite(model.run(signature, given)["score"]).all()
        for shape in [(20_000, 1, 50), (3000, 1, 50), (200, 100, 5000), (1, 20_000, 1_000_000)]:
            ask(*shape)
        ask(16, 20_000, 62_500)
        with pytest.raises(Exception, match="At most 20000 rows"):
            ask(20_001, 0, 0)
    """
    subprocess.run([sys.executable, "-c", script, model.model.path], check=True)


def test_odd_ids_stay_apart_from_the_log_to_a_grpc_reply(trained, bench, tmp_path):
    model = trained("dsin")
    (tmp_path / "1").symlink_to(model.model.path)
    asked = {"user": "u1", "time": NOW, "history": [], "segment": "s1", "Page": "home", "depth": 1}
    with (
        EmbeddedServer("awkward", tmp_path) as server,
        RankingClient(server.target, "awkward") as client,
    ):
        reply = client.rank(RankingRequest.parse(asked | {"candidates": [*ODD_IDS, "new"]}))
    ranked = {each.item: each.score for each in reply.ranking}
    assert set(ranked) == {*ODD_IDS, "new"}
    assert len(set(ranked.values())) == len(ranked)
    known = bench.data.encoder.vocabularies["item"]
    assert {content_key(name) for name in ODD_IDS} <= set(known.tolist())


def test_a_fresh_process_with_no_project_code_gets_the_same_scores(trained):
    model, given = trained("dsin"), request(ITEMS, HISTORY)
    script = """if True:
        import ast, sys, tensorflow.compat.v1 as tf
        with tf.Session(graph=tf.Graph()) as session:
            graph = tf.saved_model.load(session, ["serve"], sys.argv[1])
            served = graph.signature_def["serving_default"]
            feeds = {served.inputs[k].name: v for k, v in ast.literal_eval(sys.argv[2]).items()}
            print(session.run(served.outputs["score"].name, feeds).tolist())
        assert not {"pipeline", "serving"} & set(sys.modules)
    """
    plain = repr({name: value.tolist() for name, value in given.items()})
    printed = subprocess.check_output([sys.executable, "-I", "-c", script, model.model.path, plain])
    assert_allclose(json.loads(printed), model.run(**given)["score"], atol=1e-6)


def test_the_graph_needs_no_xla_and_only_tensorflows_own_ops(model):
    check_servable(model.model.path)
    assert b"_XlaMustCompile\x12\x02(\x01" not in (model.model.path / "saved_model.pb").read_bytes()
    assert model.model.op_types() <= set(vars(tf.raw_ops))


def test_the_serving_check_refuses_a_damaged_model(trained, tmp_path):
    shutil.copytree(trained("base").model.path, tmp_path / "model")
    (tmp_path / "model/variables/variables.index").write_bytes(b"")
    with pytest.raises(DinflowError, match="cannot be served, so it was not pushed"):
        check_servable(tmp_path / "model")
