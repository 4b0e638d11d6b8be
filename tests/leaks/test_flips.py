"""Flip an impression's label, with all that follows from it: its page's inputs stay as they were.

Through the real ingestion and Transform. Each user has one flip, and all are made at once.
"""

import numpy as np
import polars as pl
import pytest
import tensorflow as tf

from pipeline.interest import Reach
from pipeline.runners.comparison import Bench
from pipeline.runners.local import prepared
from pipeline.trainer.stream.drawing import Drawer
from pipeline.transform.values import FIRST_KNOWN
from tests.ingestion.harness import DAY, HEADER, HOUR, START
from tests.leaks.logs import configured, later, save

USERS, PAGES, ROWS = 150, 10, 3
label = pl.col("label")


def pages(seed):
    """Half of the rows are of items that are shown about once, and have a brand of their own."""
    random, count = np.random.default_rng(seed), USERS * PAGES * ROWS
    page = np.arange(count) // ROWS
    common = random.integers(10, size=count) * ROWS + np.arange(count) % ROWS
    log = {
        "user": page // PAGES,
        "item": np.where(
            random.random(count) < 0.5, common, 100 + random.integers(4000, size=count)
        ),
        "time": START + random.integers(10 * DAY, size=count)[page] + 2 * (np.arange(count) % ROWS),
        "label": random.integers(4, size=count) // 3,
        "page": page,
        "depth": random.random(count),
    }
    chosen = np.arange(USERS) * PAGES * ROWS + random.integers(PAGES * ROWS, size=USERS)
    return pl.DataFrame(log).with_columns(flip=pl.int_range(count).is_in(chosen.tolist()))


def described(rows):
    item = pl.col("item")
    return rows.with_columns(brand=item // 2, tags=pl.format("{}|t{}", item, item % 5), price=item)


FEATURES = {
    "brand": {"of": "item"},
    "tags": {"of": "item", "separator": "|"},
    "price": {"of": "item", "type": "number"},
    "depth": {"of": "context", "type": "number"},
}
SPLIT = {"split": {"validation": "2026-01-07", "test": "2026-01-10"}}


def in_one_log(folder, log):
    """Each click gets a row of its own, which is sent twice."""
    clicks = log.filter(label=1)
    rows = pl.concat([log.with_columns(label * 0), later(clicks, 5000), later(clicks, 5300)])
    data = SPLIT | {"event_kinds": True, "max_events": 4}
    return save(folder, data, FEATURES, impressions=described(rows))


def with_behaviours(folder, log):
    """Only the behaviour log has the tags. A click also leads to a second look."""
    clicks = later(log.filter(label=1), 1)
    events = pl.concat([clicks, later(clicks, 9000), later(log[::7], -DAY)])
    table = described(pl.DataFrame({"item": range(4100)})).drop("tags")
    files = {"impressions": log, "behaviors": described(events).drop("price"), "items": table}
    return save(folder, SPLIT, FEATURES, **files)


def with_no_item_id_and_negatives(folder, log):
    table = described(pl.DataFrame({"item": range(4100)}))
    events = described(later(log.filter(label=1), 1)).select("user", "time", "brand", "tags")
    data = SPLIT | {
        "negatives": 2,
        "behaviors": {"path": "behaviors.csv", "columns": {"item": None}},
    }
    # Everything has been seen, twice, so that no sampled item changes another user's counts.
    seen = [table.select(user=pl.lit(user, pl.Int64), item="item") for user in (-1, -2)]
    seen = pl.concat(seen).with_columns(time=pl.lit(START - DAY), label=0, depth=0.5)
    rows = pl.concat([log, seen], how="diagonal_relaxed")
    return save(folder, data, FEATURES, impressions=rows, behaviors=events, items=table)


def inputs(folder, layout, log, wanted, unread=frozenset()):
    """What the model reads for each logged impression of the `wanted` pages, by its depth."""
    config = configured(folder, layout, log)
    with prepared(config, "Transform") as steps:
        data = Bench(config, steps).data
    keys = {n: np.r_[np.arange(FIRST_KNOWN), k] for n, k in data.encoder.vocabularies.items()}

    def decoded(fields, rows):
        """Embedding rows are numbered by frequency, so they are compared by their ids' keys."""
        taken = {name: values[rows] for name, values in fields.items()}
        return {n: (keys[n][v][v > 0] if n in keys else v).tolist() for n, v in taken.items()}

    found = {}
    for number, window in enumerate(
        (*data.train.windows(), *data.newest.windows(), data.validation)
    ):
        drawer = Drawer(config, Reach(config.events_read), window.log)
        drawn = drawer.draw(tf.range(len(window.impressions)))
        batch, events = tf.nest.map_structure(np.asarray, drawn)
        times, history, signals = window.log.time.numpy(), batch.history, batch.signals
        for row in np.flatnonzero(np.isin(times, wanted["time"])):
            real = batch.mask[history[row]]
            own = batch.event[history[row]][real]
            own_items = batch.kinded_item[own] if batch.event_fields else own
            candidate = decoded(batch.item_fields, batch.candidate[[row]])
            candidate |= decoded(batch.impression_fields, [row])
            found[number, times[row], *candidate["depth"], *candidate["price"]] = (
                candidate,
                decoded(batch.user_fields, history[[row]]),
                decoded(batch.item_fields, own_items),
                decoded(batch.event_fields, own),
                window.log.event_time.numpy()[events[history[row]][real]].tolist(),
                [data.encoder.scalers[name] for name in ("depth", "price")],
                {
                    name: signals[name][row].tolist()
                    for name in signals.keys() - {"similar", *unread}
                },
                decoded(batch.item_fields, signals["similar"][row][signals["is_similar"][row]]),
            )
    return found


@pytest.mark.parametrize(
    ("layout", "seed"),
    [
        pytest.param(in_one_log, 1, marks=pytest.mark.slow),
        (with_behaviours, 2),
        pytest.param(with_no_item_id_and_negatives, 3, marks=pytest.mark.slow),
    ],
)
def test_no_input_of_a_page_depends_on_its_labels(tmp_path, layout, seed):
    log = pages(seed)
    flipped = log.with_columns(label=(label != pl.col("flip")).cast(pl.Int64))
    wanted = log.filter(pl.col("flip").any().over("page"), pl.col("time") < START + 9 * DAY)
    before, after = (  # an item's rate rightly follows other users' earlier flips
        inputs(tmp_path / name, layout, rows.select(*HEADER, "depth"), wanted, {"item_rate"})
        for name, rows in (("before", log), ("after", flipped))
    )
    shared = before.keys() & after.keys()  # a flip adds or removes sampled negatives
    assert [key for key in shared if before[key] != after[key]] == []
    assert len(shared) >= len(wanted) - 3  # a page may show an item twice


def test_no_input_depends_on_a_label_that_was_logged_later(tmp_path):
    """Some clicks are logged 5 s after their impression, and so only in the next hour."""
    moment, time = START + 4 * DAY, pl.col("time")
    log = pages(4).select(*HEADER, "depth", "page")
    last_moment = time.min().over("page") // (10 * HOUR) == moment // (10 * HOUR)
    at_the_hour = pl.when(pl.col("user") % 2 == 0).then(moment - 2000).otherwise(moment)
    log = log.with_columns(time=pl.when(last_moment).then(at_the_hour).otherwise(time)).drop("page")
    flipped = log.with_columns(label=(label != (time >= moment - 2000)).cast(pl.Int64))
    wanted = log.filter(time.is_between(moment - DAY, moment))
    before, after = (
        inputs(tmp_path / name, in_one_log, rows, wanted)
        for name, rows in (("before", log), ("after", flipped))
    )
    assert before == after
    assert (
        sum(key[1] == moment and found[-2]["item_rate"] != 0 for key, found in before.items()) > 20
    )
