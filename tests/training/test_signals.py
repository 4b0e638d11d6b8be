"""Counts, recency and items' records, against plain loops over the raw logs."""

from datetime import timedelta
from math import log

import numpy as np
import polars as pl
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal

from pipeline.evaluation.blocks import read_catalog, read_split
from pipeline.interest import Reach
from pipeline.records import TRAIN, VALIDATION, Clock, content_key
from pipeline.trainer.models.signals import signal_vectors
from pipeline.trainer.stream import item_records
from pipeline.trainer.stream.drawing import Drawer
from pipeline.trainer.stream.item_records import ItemRecords
from pipeline.transform.values import FIRST_KNOWN, UNKNOWN
from tests import reference
from tests.ingestion.harness import HOUR, START, configure
from tests.training.awkward_log import request

GAP = timedelta(minutes=30)


def signals_of(config, window):
    chosen = tf.range(len(window.impressions))
    signals = Drawer(config, Reach(1), window.log).draw(chosen)[0].signals
    return {name: values.numpy() for name, values in signals.items()}


def test_counts_and_recency(bench, config):
    config = config.changed({"data.max_events": 12})
    found, shown = (
        signals_of(config, bench.data.validation),
        read_split(bench.examples_dir, VALIDATION),
    )
    kinds = bench.data.encoder.vocabularies["kind"].tolist()
    events = pl.read_parquet(config.data.behaviors.path)
    tokens = {
        item: [["any"], [item], [category], tags.split("|") if tags else []]
        for item, category, tags in pl.read_csv(config.data.items.path).drop("price").rows()
    }
    for row, (user, item, time) in enumerate(shown["user", "item", "time"].rows()):
        own = events.filter(user_id=user).select("timestamp", "item_id", "action").rows()
        own = [(when, f"{what}\x1f{kind}") for when, what, kind in own]
        history = reference.visible_events(own, time, Clock(), timedelta(0), 12)
        ongoing = history and timedelta(milliseconds=time - history[-1][0]) <= GAP
        session = reference.newest_sessions(history, GAP, 1, 12)[0] if ongoing else []
        counts, seconds = np.zeros((4, 6, 3)), np.full((4, 6), np.finfo("f").max)
        for span, part in enumerate([history, history[-10:], session]):
            for when, content in part:
                other, kind = content.split("\x1f")
                for field, (ours, theirs) in enumerate(
                    zip(tokens[item], tokens[other], strict=True)
                ):
                    if shared := sum(a == b for a in ours for b in theirs):
                        cell = field, kinds.index(content_key(kind))
                        counts[*cell, span] += shared / len(ours)
                        seconds[cell] = min(seconds[cell], (time - when) / 1000)
        assert_allclose(found["counts"][row], counts)
        assert_allclose(found["seconds_since"][row], seconds, rtol=1e-6)
    assert found["counts"][:, :, :2].max(axis=0).all()
    assert found["counts"].sum(axis=2).max() == 12


def test_the_model_is_told_whether_the_very_last_event_is_like_the_candidate():
    never = np.finfo("f").max
    # For any event, and then for those of the category: counts by span, and seconds since.
    histories = {
        "in this session": ([[2, 2, 2], [1, 1, 1]], [5, 5]),
        "in an earlier one": ([[2, 2, 0], [1, 1, 0]], [9000, 9000]),
        "before another": ([[2, 2, 2], [1, 1, 1]], [5, 60]),
        "empty": ([[0, 0, 0], [0, 0, 0]], [never, never]),
    }
    counts, seconds = (
        np.float32(each)[:, :, None] for each in zip(*histories.values(), strict=True)
    )
    [vectors] = signal_vectors({"counts": counts, "seconds_since": seconds})
    assert_array_equal(np.asarray(vectors)[:, -2:] > 0, [[1, 1], [1, 0], [0, 0], [0, 0]])


def test_similar_events_are_the_newest_of_the_category_for_each_kind(bench, config):
    config, window = config.changed({"model.similar_events": 12}), bench.data.validation
    batch, _ = Drawer(config, Reach(1), window.log).draw(tf.range(len(window.impressions)))
    found = (
        batch.item_fields["item"].numpy()[batch.signals["similar"]]
        * batch.signals["is_similar"].numpy()
    )
    keys = {name: keys.tolist() for name, keys in bench.data.encoder.vocabularies.items()}
    row_of = {key: FIRST_KNOWN + line for line, key in enumerate(keys["item"])}
    category = dict(pl.read_csv(config.data.items.path)["item_id", "category"].rows())
    events = pl.read_parquet(config.data.behaviors.path).sort("timestamp", descending=True)
    expected, shown = np.zeros((len(found), 6, 2), int), read_split(bench.examples_dir, VALIDATION)
    for row, (user, item, time) in enumerate(shown["user", "item", "time"].rows()):
        own = events.filter(pl.col("timestamp") < time, user_id=user)
        for (kind,), of_kind in own.group_by("action"):
            alike = [other for other in of_kind["item_id"] if category[other] == category[item]]
            for place, other in enumerate(alike[:2]):
                cell = row, keys["kind"].index(content_key(kind)), place
                expected[cell] = row_of.get(content_key(other), UNKNOWN)
    assert_array_equal(found, expected)
    assert expected[:, :2].any(axis=0).all()


def plain_record(earlier, item):
    mean, own = (earlier["label"].sum() + 1) / (len(earlier) + 2), earlier.filter(item=item)
    rate = (own["label"].sum() + 10 * mean) / (len(own) + 10)
    return log(rate / (1 - rate) * (1 - mean) / mean), len(own), own["time"].min()


@pytest.mark.parametrize("part", ["train", "newest", "validation"])
def test_a_record_holds_only_earlier_hours_and_is_frozen_for_validation(bench, config, part):
    train, validation = (read_split(bench.examples_dir, split) for split in (TRAIN, VALIDATION))
    shown, log = train if part == "train" else validation, pl.concat([train, validation])
    source = getattr(bench.data, part)
    found = signals_of(config, source if part == "validation" else next(source.windows()))
    for row in range(0, len(shown), 23):
        item, time = shown["item", "time"].row(row)
        earlier = train if part == "validation" else log.filter(pl.col("time") < time - time % HOUR)
        rate, count, first = plain_record(earlier, item)
        hours = max(time // HOUR - first // HOUR - 1, 0) if count else 0
        got = [found[name][row] for name in ("item_rate", "item_shown", "item_hours")]
        assert got == pytest.approx([rate, count, hours], abs=1e-5)


def test_the_served_records_end_where_the_test_split_begins(bench):
    log = pl.concat([read_split(bench.examples_dir, split) for split in (TRAIN, VALIDATION)])
    expected = [plain_record(log, item)[:2] for item in read_catalog(bench.examples_dir)["item"]]
    served = bench.data.item_records[VALIDATION]
    assert not served[0].any()  # for an item that the catalogue lacks
    assert_allclose(np.sort(served[1:, :2], axis=0), np.sort(expected, axis=0), atol=1e-5)


def shown_and_liked(config, hours):
    """An item is shown at 00:30, and clicked two hours later."""
    records = ItemRecords(config)
    rows = {"item": [1, 2], "time": START + HOUR // 2, "label": [1, 0], "clicked_after": 2 * HOUR}
    for _ in range(2):
        records.count(pl.DataFrame(rows))
    found = records.at(np.ones(len(hours), int), START + (HOUR * np.array(hours)).astype(int))
    return [(shown > 0, rate > 0) for rate, shown, _ in found.tolist()]


def test_a_click_counts_only_once_it_was_logged(monkeypatch):
    config, unseen, skipped, liked = configure("log"), (False, False), (True, False), (True, True)
    assert shown_and_liked(config, [0.99, 1, 2.99, 3]) == [unseen, skipped, skipped, liked]
    columns = {name: name for name in ("user", "item", "time")}
    waiting = configure("log", None, {"buy": {"events": "orders", "window": "5h"}}, columns=columns)
    assert shown_and_liked(waiting, [5.99, 6]) == [unseen, liked]
    monkeypatch.setattr(item_records, "_MOST_ROWS", 1)
    assert shown_and_liked(config, [23.99, 24]) == [unseen, liked]


@pytest.mark.parametrize("kind", ["din", "dsin"])
def test_the_oldest_event_of_the_candidates_category_counts(trained, kind):
    """i22, i34 and i46 share a category, and i35 has another."""
    model, newer = trained(kind), [("i35", 60 * n) for n in range(1, 200)]
    histories = [[*newer, (oldest, 10**6)] for oldest in ("i34", "i46", "i35")]
    scores = [model.run(**request(["i22"], each))["score"].item() for each in histories]
    assert np.diff(np.sort(scores)).min() > 1e-5


def test_an_item_that_the_catalogue_lacks_is_counted_as_itself(trained):
    scores = trained("din").run(**request(["new", "other", "third"], [("new", 5)]))["score"][0]
    assert scores[1] == pytest.approx(scores[2], abs=1e-7)
    assert abs(scores[0] - scores[1]) > 1e-4


def test_a_late_objectives_rate_counts_only_closed_and_unmasked_rows():
    """Item 1 is bought at the start, item 2 is not, and item 3 is masked."""
    objectives = {"click": {"column": "c"}, "buy": {"column": "b", "window": "1d"}}
    records = ItemRecords(
        configure("log", None, objectives, columns={"user": "u", "item": "i", "time": "t"})
    )
    rows = {"item": [1, 2, 3], "time": 0, "clicked_after": 0, "label": 1, "label/buy": [1, 0, -1]}
    records.count(pl.DataFrame(rows))
    early, late = (records.at(np.arange(1, 4), np.full(3, hours * 3_600_000)) for hours in (24, 25))
    assert early[:, 3].tolist() == [0, 0, 0]
    assert late[:, 3] == pytest.approx([np.log(1.2), -np.log(1.2), 0])
