"""The history cut and sessions equal a plain, slow reference, in serving and in training."""

import tempfile
from datetime import timedelta

import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.fields import CLOCK_KEYS
from pipeline.interest import Reach
from pipeline.records import BLOCK_SPLITS, FIELD_SEPARATOR, Clock, content_key
from pipeline.trainer.export.raw_blocks import as_blocks
from pipeline.trainer.export.request import checked
from pipeline.trainer.stream.drawing import Drawer
from pipeline.trainer.stream.encoded_log import EncodedLog
from pipeline.transform import history
from pipeline.transform.preprocessing import cut_histories
from tests import reference
from tests.ingestion import harness

MINUTE = 60_000
GAP = timedelta(minutes=30)
PROPERTY = settings(derandomize=True, max_examples=40, deadline=None)
# Steps of ten minutes give many ties, and many gaps of exactly the threshold.
times = st.integers(0, 24).map(lambda step: harness.START + step * 10 * MINUTE)
items = st.sampled_from("abcdef")
events = st.lists(st.tuples(times, items), max_size=25)
cuts = st.fixed_dictionaries(
    {
        "model.kind": st.sampled_from(["din", "dsin"]),
        "model.history_length": st.integers(1, 8),
        "model.sessions": st.integers(1, 3),
        "model.session_length": st.integers(1, 4),
        "data.max_events": st.integers(1, 12),
        "data.history_delay": st.sampled_from(["0", "10m"]),
    }
)


def expected(config, user_events, time):
    data, model = config.data, config.model
    seen = reference.visible_events(user_events, time, Clock(), data.history_delay, data.max_events)
    if model.kind == "dsin":
        return reference.newest_sessions(seen, GAP, model.sessions, model.session_length)
    return [seen[::-1][: model.history_length]] if seen else []


def drawn(config, records):
    """Each impression's sessions (for DIN, one list), as the model would get them."""
    model, names = config.model, records["event/item"].values.numpy()
    rows = {key: tf.zeros_like(records[key], tf.int64) for key in ("user", "item", "event/item")}
    rows |= {"item_key": rows["item"], "event_key": rows["event/item"]}
    encoded = records | rows | cut_histories(records, config)
    log = EncodedLog.of(encoded, {"item": tf.constant([1])})
    by_session = model.kind == "dsin"
    reach = (
        Reach(model.session_length, model.sessions) if by_session else Reach(model.history_length)
    )
    batch, events = Drawer(config, reach, log).draw(tf.range(len(log.item)))
    shape = (len(events), -1, reach.events)
    events, mask = events.numpy().reshape(shape), batch.mask.numpy().reshape(shape)
    return [
        [
            [(int(log.event_time[e]), names[e].decode()) for e in group[real]]
            for group, real in zip(events[own], mask[own], strict=True)
            if real.any()
        ]
        for own in batch.history.numpy()
    ]


def served(config, rows):
    """Takes the (time, events) of each row of one request, and pads them with junk."""
    width = max(len(row) for _, row in rows) + 1
    filled = [[*row, *[(-7, "junk")] * (width - len(row))] for _, row in rows]
    request = {
        "user": tf.constant(["u"] * len(rows)),
        "time": tf.constant([time for time, _ in rows], tf.int64),
        "history_time": tf.constant([[t for t, _ in row] for row in filled], tf.int64),
        "history_item": tf.constant([[item for _, item in row] for row in filled]),
        "history_length": tf.constant([len(row) for _, row in rows], tf.int64),
        "item": tf.constant([["x"]] * len(rows)),
    }
    return drawn(config, as_blocks(config, *checked(request, 0), Clock())[0])


@PROPERTY
@given(st.lists(st.tuples(times, events), min_size=1, max_size=3), cuts)
def test_a_request_in_any_order_gets_the_references_history(rows, cut):
    config = harness.configure("unused").changed(cut)
    assert served(config, rows) == [expected(config, row, time) for time, row in rows]


@PROPERTY
@given(times, events, events, cuts)
def test_later_events_change_no_earlier_history(time, known, more, cut):
    config = harness.configure("unused").changed(cut)
    later = [(time + moment - harness.START, item) for moment, item in more]
    assert served(config, [(time, later + known)]) == served(config, [(time, known)])


@PROPERTY
@given(
    st.lists(
        st.tuples(st.sampled_from("uv"), items, times, st.integers(0, 1)),
        min_size=1,
        max_size=40,
        unique_by=lambda row: row[:3],
    ),
    cuts,
    st.integers(1, 6),
)
def test_blocks_of_any_size_get_the_references_history(rows, cut, block_size):
    with tempfile.TemporaryDirectory() as folder:
        log = harness.write_csv(f"{folder}/log.csv", harness.HEADER, rows)
        config = harness.configure(log, repeats="keep", page_gap=0).changed(cut)
        records = harness.run(config, block=(block_size, config.data.max_events + 2)).records
    blocks = [block for split in BLOCK_SPLITS for block in records[split]]
    types = dict.fromkeys(("event/time", "time", *CLOCK_KEYS), tf.int64)
    types |= dict.fromkeys(("user", "item", "event/item"), tf.string)
    got = drawn(
        config,
        {k: tf.ragged.constant([b[k] for b in blocks], t, ragged_rank=1) for k, t in types.items()},
    )

    clicks = {user: [(t, i) for u, i, t, y in rows if y and u == user] for user in "uv"}
    assert len(got) == len(rows)
    assert got == [expected(config, clicks[b["user"][0]], t) for b in blocks for t in b["time"]]


@pytest.mark.parametrize("fields", [["007"], ["商品"], ["a", "buy"], ["x" * 300, ""]])
def test_the_graph_and_ingestion_hash_alike(fields):
    key = history.content_keys(*(tf.constant([field]) for field in fields))
    assert key.numpy().tolist() == [content_key(FIELD_SEPARATOR.join(fields))]


def test_a_coarse_clock_hides_the_events_of_the_same_tick():
    assert Clock(1000, 0).cutoff(tf.constant([5999, 6000]), timedelta(0)).numpy().tolist() == [
        5000,
        6000,
    ]
