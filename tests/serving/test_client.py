import pytest
import tensorflow as tf

from serving.client import Padding, RankingClient
from serving.errors import BadRequest, ModelNotFound, without_traces
from serving.request import RankingRequest
from tests.serving.servers import NAME, await_state, push, running, withdraw
from tests.serving.stand_in import export, featured_request, plain_request

ODD_IDS = ["007", "7", "1e5", "NA", "0", "-1", "9223372036854775807", "商品", "a,b", "a\nb", "a\0"]


def scores(client, tree):
    return {entry.item: entry.score for entry in client.rank(RankingRequest.parse(tree)).ranking}


@pytest.fixture
def client(featured_target):
    with RankingClient(featured_target, NAME) as client:
        yield client


def test_best_first_with_ties_in_the_requests_order(plain_target):
    with RankingClient(plain_target, NAME) as client:
        ranking = client.rank(RankingRequest(**plain_request(candidates=["z", "a", "bb", "m"])))
    assert ranking.version == 7
    assert [entry.item for entry in ranking.ranking] == ["bb", "z", "a", "m"]
    assert [entry.score for entry in ranking.ranking] == pytest.approx([0.12, 0.01, 0.01, 0.01])


def test_odd_ids_reach_the_model_unchanged(plain_target):
    history = [{"item": item, "time": 5} for item in ["007", 2**63 - 1, "a\nb"]]
    with RankingClient(plain_target, NAME) as client:
        found = scores(client, plain_request(history=history, candidates=ODD_IDS))
    seen = {"007", "9223372036854775807", "a\nb"}
    assert found == pytest.approx({i: 0.01 * len(i.encode()) + 0.1 * (i in seen) for i in ODD_IDS})


def test_the_graphs_checks_read_plainly(plain_target):
    with RankingClient(plain_target, NAME) as client, pytest.raises(BadRequest) as caught:
        scores(client, plain_request(candidates=list(range(101))))
    assert str(caught.value) == "the model refused the request: too many candidates: 101"


@pytest.mark.parametrize(
    ("message", "plain"),
    [
        (
            "assertion failed: [item must be [B, N]] [Condition x == y did not hold element-wise:]"
            " [x (a:0) = ] [3]\n\t [[{{function_node f_26}}{{node a/Assert}}]]",
            "item must be [B, N]",
        ),
        ("{{function_node f_1}} Bad index\n\t [[{{node slice}}]]\n\t [[Call]]", "Bad index"),
    ],
)
def test_node_traces_are_dropped(message, plain):
    assert without_traces(message) == plain


def test_model_and_version_must_be_served(plain_target):
    with RankingClient(plain_target, NAME, version=7) as client:
        assert scores(client, plain_request())["a"] == pytest.approx(0.01)
    for name, version, message in [(NAME, 6, "version 6 of 'shop'"), ("x", None, "no model 'x'")]:
        client = RankingClient(plain_target, name, version=version)
        with client, pytest.raises(ModelNotFound, match=message):
            scores(client, plain_request())


@pytest.mark.parametrize(
    ("changes", "a", "bb"),
    [
        ({}, 0, 0),
        ({"gender": "abc", "age": 20}, 23, 23),
        ({"tab": 1234, "position": [1, 2.5]}, 5, 6.5),
        ({"position": 1, "candidates": [{"item": "a", "position": 9}, "bb"]}, 9, 1),
        ({"candidates": ["a", {"item": "bb", "genres": "x|y", "price": 40}]}, 0, 43),
    ],
)
def test_features_reach_their_candidates(client, changes, a, bb):
    expected = {"a": 0.51 + a / 1000, "bb": 0.62 + bb / 1000}
    assert scores(client, featured_request(**changes)) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"Gendre": "f"}, "unknown key 'Gendre'. Did you mean gender?"),
        ({"zzz": 1}, "The keys are user, time, history, candidates, age, gender, position, tab."),
        ({"price": 1}, "price is an item feature, so it goes in a candidate"),
        ({"position": [1]}, "position has 1 values for 2 candidates"),
        ({"position": [1, "1,5"]}, "candidates[1].position is '1,5': this feature is a number"),
        ({"age": 1e39}, "fits a float32"),
        ({"gender": ["a", "b"]}, "joined by the feature's separator"),
        ({"gender": True}, "gender is True: ids and categories are text or integers"),
        ({"history": [{"item": "a", "time": 1}]}, "needs history[0].kind"),
        ({"history": [{"itme": "a", "time": 1}]}, "history[0] has the unknown key 'itme'. Did"),
        ({"candidates": [{"item": "a", "price": 1}]}, "needs candidates[0].genres"),
        ({"candidates": [{"item": "a", "prize": 1}]}, "Did you mean price?"),
    ],
)
def test_requests_that_do_not_fit(client, changes, message):
    with pytest.raises(BadRequest) as caught:
        scores(client, featured_request(**changes))
    assert message in str(caught.value)


def test_text_is_trimmed_for_the_model_but_not_in_the_ranking(client):
    found = scores(client, featured_request(gender=" f ", candidates=[" bb\t"]))
    assert found == pytest.approx({" bb\t": 0.621})


def test_a_feature_may_be_null_but_not_absent(client):
    for name in ["age", "tab"]:
        tree = featured_request()
        del tree[name]
        with pytest.raises(BadRequest, match=f"needs {name}, .* Send null"):
            scores(client, tree)
    tree["candidates"] = [{"item": "a", "tab": "xy"}, "bb"]
    with pytest.raises(BadRequest, match=r"needs candidates\[1\].tab"):
        scores(client, tree)
    tree["candidates"].pop()
    assert scores(client, tree) == pytest.approx({"a": 0.512})


@pytest.mark.parametrize("padding", [None, Padding(history=8, candidates=4)])
def test_explain_maps_weights_to_the_events_as_sent(featured_target, padding):
    events = [{"item": number, "kind": "view", "time": 10**12 + number} for number in range(5)]
    request = RankingRequest.parse(featured_request(history=events))
    with RankingClient(featured_target, NAME, padding=padding) as client:
        best, worst = client.explain(request).ranking
    assert (best.item, worst.item) == ("bb", "a")
    sessions = [[event["item"] for event in group.events] for group in best.attention]
    assert sessions == [["3", "4"], ["1", "2"]]
    assert [group.weight for group in best.attention] == pytest.approx([1.27, 0.77])
    assert [group.weight for group in worst.attention] == pytest.approx([1.26, 0.76])
    assert [group.evolved_weight for group in best.attention] == pytest.approx([0.4, 0.6])


def test_explain_does_not_drop_item_features_silently(client):
    tree = featured_request(candidates=[{"item": "a", "genres": None, "price": 1}])
    with pytest.raises(BadRequest, match="Remove genres, price"):
        client.explain(RankingRequest.parse(tree))


def test_padding_changes_no_score_and_cuts_nothing(client, featured_target):
    with RankingClient(featured_target, NAME, padding=Padding(3, 3)) as padded:
        for tree in [featured_request(position=[1, 2]), featured_request(history=[])]:
            assert scores(padded, tree) == scores(client, tree)
        with pytest.raises(BadRequest, match="candidates has 4 entries, but the client pads to 3"):
            scores(padded, featured_request(candidates=list("abcd")))


@pytest.mark.parametrize(
    ("padding", "change", "message"),
    [
        (Padding(3, 3), {"time": 1767225600}, "is 1767225600: it must be in Unix milliseconds"),
        (Padding(3, 3), {"history": [{"item": "a", "time": 2**43}]}, "in Unix milliseconds"),
        (Padding(62_501, 3), {}, "at most 62,500 events"),
        (Padding(3, 20_001), {}, "20,000 candidates"),
    ],
)
def test_a_padded_request_that_would_fail_its_batch_is_not_sent(
    plain_target, padding, change, message
):
    """The stand-in checks none of this, so only the client can have refused."""
    padded = RankingClient(plain_target, NAME, padding=padding)
    with padded, pytest.raises(BadRequest, match=message):
        scores(padded, plain_request(**change))


def test_inputs_are_learnt_again_after_a_swap(plain_model, tmp_path):
    other = export(tmp_path / "other", 0.5, user={"age": tf.float32}, fields=["item", "category"])
    history = [{"item": "bb", "category": "c", "time": 1}]
    newer = plain_request(history=history, age=10)
    push(plain_model, tmp_path, 1)
    with (
        running("embedded", tmp_path) as target,
        RankingClient(target, NAME) as strict,
        RankingClient(target, NAME, ignore_unknown=True) as lenient,
    ):
        assert scores(strict, plain_request()) == scores(lenient, newer)
        push(other, tmp_path, 2)
        await_state(target, 2, "AVAILABLE")
        assert scores(strict, newer) == scores(lenient, newer)
        assert scores(strict, newer) == pytest.approx({"a": 0.52, "bb": 0.63})
        withdraw(tmp_path, 2)
        await_state(target, 2, "END")
        assert scores(strict, plain_request()) == scores(lenient, newer)
        assert scores(lenient, newer) == pytest.approx({"a": 0.01, "bb": 0.12})
