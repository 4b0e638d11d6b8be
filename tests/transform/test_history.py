"""The history cut and sessions equal a plain, slow reference, in serving and in training."""

import tempfile
from datetime import timedelta

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.records import BLOCK_SPLITS, FIELD_SEPARATOR, Clock, content_key
from pipeline.trainer.encoded_log import EncodedLog, draw_batch
from pipeline.trainer.export.raw_blocks import unpack_request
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


def drawn(config, event_block, event_time, event_items, starts, block, time, end):
    """Each impression's sessions (for DIN, one list), as the model would get them."""
    blocks = tf.range(int(tf.reduce_max(block)) + 1)
    log = EncodedLog(
        item_fields={"item": tf.constant([1])},
        user_fields={},
        first_event=history.lower_bound(event_block, blocks),
        event_item=tf.zeros_like(event_block),
        event_time=event_time,
        event_fields={},
        sessions=history.Sessions.from_starts(starts),
        block=block,
        item=tf.zeros_like(block),
        time=time,
        history_end=end,
        context_fields={},
    )
    batch, chosen = draw_batch(config, log, tf.range(len(block)))
    owner = batch.event_history.numpy()
    group = batch.layout.event_session.numpy() if config.model.kind == "dsin" else owner
    content = [(int(event_time[e]), event_items[e].decode()) for e in chosen.numpy()]
    return [
        [[content[e] for e in np.flatnonzero(group == g)] for g in np.unique(group[owner == own])]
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
    _, raw, _ = unpack_request(config, request, 0)
    cutoff = Clock().cutoff(raw.time, config.data.history_delay)
    end = history.history_ends(raw.event_block, raw.event_time, raw.block, cutoff)
    starts = history.session_starts(raw.event_block, raw.event_time, GAP)
    names = raw.event_fields["item"].numpy()
    return drawn(config, raw.event_block, raw.event_time, names, starts, raw.block, raw.time, end)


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
    inputs = {
        name: tf.ragged.constant([block[name] for block in blocks], tf.int64, ragged_rank=1)
        for name in ("event_time", "time", "clock")
    }
    outputs = cut_histories(inputs, config)
    event_time, time = inputs["event_time"], inputs["time"]
    event_block, block = (tf.cast(each.value_rowids(), tf.int32) for each in (event_time, time))
    end = tf.gather(event_time.row_splits, block) + outputs["earlier_events"].values
    names = [item.encode() for each in blocks for item in each["event/item"]]
    starts = outputs["session_start"].values > 0
    got = drawn(
        config,
        event_block,
        event_time.values,
        names,
        starts,
        block,
        time.values,
        tf.cast(end, tf.int32),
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
