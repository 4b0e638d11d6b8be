"""From test blocks to requests, and from the signature's outputs back to raw ids."""

import numpy as np
import pytest
import tensorflow as tf

from pipeline.report.attention import explain_blocks
from pipeline.report.contents import Event
from pipeline.trainer.export.request import checked, request_spec
from tests.report.made_up import MARKUP, config

NO_ITEM_ID = {
    "data.behaviors": {"path": "events.csv", "columns": {"item": None}},
    "data.columns.kind": "kind",
    "data.event_kinds": True,
    "features": {"brand": {"of": "item"}, "shelf": {"of": "item"}},
}


def write(folder, split, *records):
    (folder / f"Split-{split}").mkdir()
    with tf.io.TFRecordWriter(
        str(folder / f"Split-{split}" / "data_tfrecord-0.gz"), "GZIP"
    ) as writer:
        for record in records:
            example = tf.train.Example()
            for name, values in record.items():
                feature = example.features.feature[name]
                for value in values:
                    if isinstance(value, str):
                        feature.bytes_list.value.append(value.encode())
                    else:
                        numbers = feature.int64_list if type(value) is int else feature.float_list
                        numbers.value.append(value)
            writer.write(example.SerializeToString())


def block(user="u", **changes):
    events = {"event/time": [10, 20, 30, 900], "event/item": ["a", "b", MARKUP, "late"]}
    shown = {"item": ["far", "hit", "near"], "time": [100, 500, 600], "label": [0, 1, 0]}
    return {
        "user": [user],
        "clock_step": [1],
        "clock_phase": [0],
        "clock_slack": [0],
        **events,
        **shown,
    } | changes


def explained(folder, settings, groups=(2, 1, 0, -1), evolved=False):
    """The model gives candidate `c` and group `g` the weight `10 c + g`."""
    requests = []

    def explain(request):
        spec = request_spec(settings, {})
        assert request.keys() == spec.keys()
        assert all(spec[name].is_compatible_with(tf.constant(request[name])) for name in spec)
        checked({name: tf.constant(values) for name, values in request.items()}, 0)
        requests.append(request)
        count = request["item"].shape[1]
        weights = 10.0 * np.arange(count)[None, :, None] + np.arange(3)
        outputs = {"score": np.array([[0.75, 0.25][:count]]), "history_group": np.array([groups])}
        return (
            outputs | {"attention": weights} | ({"evolved_attention": -weights} if evolved else {})
        )

    return explain_blocks(settings, str(folder), explain), requests


def test_a_click_and_the_nearest_skip_are_explained_event_by_event(tmp_path):
    features = {"age": {"of": "user", "type": "number"}, "tab": {"of": "context"}}
    write(tmp_path, "test", block(**{"user/age": [30.0], "context/tab": ["x", "y", "z"]}))
    [history], [request] = explained(tmp_path, config(features=features))
    assert request["tab"].tolist() == [[b"y", b"z"]]
    assert request["time"].tolist() == [500]
    candidates = [(each.item, each.clicked, each.score) for each in history.candidates]
    assert candidates == [("hit", True, 0.75), ("near", False, 0.25)]
    rows = [(row.events[0].name, row.age, row.weights) for row in history.attended]
    assert rows == [(MARKUP, 470, [0, 10]), ("b", 480, [1, 11]), ("a", 490, [2, 12])]


def test_sessions_keep_their_events_and_the_catalogue_describes_them(tmp_path):
    write(tmp_path, "test", block())
    write(tmp_path, "catalog", {"catalog_item": ["a", "hit"], "catalog/brand": ["商品", "acme"]})
    settings = config(features={"brand": {"of": "item"}})
    [history], _ = explained(tmp_path, settings, groups=(1, 1, 0, -1), evolved=True)
    older = history.attended[1]
    assert older.events == [Event(name="a", detail="商品"), Event(name="b")]
    assert (older.age, older.weights, older.evolved_weights) == (480, [1, 11], [-1, -11])
    assert history.candidates[0].detail == "acme"


def test_events_with_no_item_id_are_named_by_their_features(tmp_path):
    events = {"event/brand": [*"abcd"], "event/shelf": [*"1234"], "event/kind": [*"wxyz"]}
    write(tmp_path, "test", block(**events))
    write(tmp_path, "catalog", {"catalog_item": ["hit"], "catalog/brand": ["acme"]})
    [history], _ = explained(tmp_path, config(**NO_ITEM_ID))
    assert history.attended[0].events == [Event(name="c · 3", kind="y")]


@pytest.mark.parametrize(("delay", "users"), [("0", ["rich", "short", "no click"]), ("1s", [])])
def test_distinct_users_with_the_most_to_show_are_chosen(tmp_path, delay, users):
    blocks = [
        block("no history", **{"event/time": [700, 800, 850, 900]}),
        block("no click", label=[0, 0, 0]),
        block("short", **{"event/time": [10, 800, 850, 900]}),
        block("rich"),
        block("rich"),
    ]
    write(tmp_path, "test", *blocks)
    _, requests = explained(tmp_path, config(**{"data.history_delay": delay}))
    assert [request["user"][0].decode() for request in requests] == users
