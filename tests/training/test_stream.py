"""A log that needs many windows trains as one that fits in one."""

from collections import Counter
from copy import copy
from functools import partial
from itertools import chain
from types import SimpleNamespace
from unittest import mock

import numpy as np
import polars as pl
import pytest
import tensorflow as tf

from pipeline.components import example_gen
from pipeline.evaluation.blocks import read_split
from pipeline.ingestion import probe
from pipeline.interest import Reach
from pipeline.records import MINUTE, TRAIN
from pipeline.runners.local import prepared
from pipeline.trainer.fit import fit, new_learner
from pipeline.trainer.models.signals import signal_vectors
from pipeline.trainer.stream.drawing import Drawer
from pipeline.trainer.stream.encoded_log import EncodedLog
from pipeline.trainer.stream.newcomers import Newcomers
from pipeline.trainer.stream.schedule import GROUP_SIZE, Schedule, batch_size
from pipeline.trainer.stream.training_data import TrainingData
from pipeline.trainer.stream.windows import Window
from pipeline.transform.values import UNKNOWN
from tests.training.stepping import with_window


@pytest.fixture(scope="module")
def streamed(config, bench, tmp_path_factory):
    """The same log in several partitions and periods, read in small windows."""
    config = config.changed({"workdir": str(tmp_path_factory.mktemp("streamed"))})
    with (
        mock.patch.object(probe, "_PARTITION_BYTES", 400_000),
        mock.patch.object(example_gen, "Output", partial(example_gen.Output, period_size=5000)),
        prepared(config, "Transform") as steps,
    ):
        folders = (steps["Transform"].outputs["transform_graph"],)
        folders += (steps["ClickLogExampleGen"].outputs["examples"],)
    return TrainingData(config, *folders, window=20_000)


def inputs(config, data):
    """What the model reads for each training impression."""
    found = Counter()
    for window in chain(data.train.windows(), data.newest.windows()):
        batch, _ = Drawer(config, Reach(50), window.log).draw(tf.range(len(window.impressions)))
        items, history = batch.item_fields["item"].numpy(), batch.history.numpy()
        events = (items[batch.kinded_item][batch.event] * batch.mask.numpy())[history]
        signals = np.hstack(signal_vectors(batch.signals)).round(4)
        shown = np.c_[
            window.log.time, items[batch.candidate], batch.user_fields["user"].numpy()[history]
        ]
        found.update(map(tuple, np.c_[shown, events, signals].tolist()))
    return found


def test_each_impression_has_the_same_inputs(config, bench, streamed):
    assert len(list(streamed.train.windows())) > 2
    assert len(streamed.train.shards) >= 8
    assert inputs(config, streamed) == inputs(config, bench.data)


def counted_times(schedule):
    return np.concatenate(
        [
            batches.window.impressions["time"].to_numpy()[chosen[:count]]
            for batches in schedule.epoch()
            for chosen, count in zip(batches.chosen, batches.counts, strict=True)
        ]
    )


@pytest.mark.parametrize("in_windows", [False, True])
def test_an_epoch_holds_each_new_impression_once_and_leans_to_the_newer(
    config, bench, streamed, in_windows
):
    data, times = (
        streamed if in_windows else bench.data,
        read_split(bench.examples_dir, TRAIN)["time"],
    )
    order = counted_times(Schedule(config, data.train, 256, 2))
    assert sorted(order) == sorted(times)
    # A rank plus as much uniform noise correlates with that rank at about 0.7.
    assert 0.55 < np.corrcoef(np.arange(len(order)), pl.Series(order).rank())[0, 1] < 0.9
    minutes = (times // MINUTE).unique().sort()[::7]
    some = counted_times(Schedule(config, data.train, 256, 1, {"label": minutes.to_numpy()}))
    assert sorted(some) == sorted(times.filter((times // MINUTE).is_in(minutes.implode())))


def test_it_learns_as_much(trained, bench, streamed):
    whole = trained("din")
    fitted = fit(whole.config, streamed, new_learner(whole.config, streamed))
    assert len(streamed.validation.impressions) == len(bench.data.validation.impressions)
    assert fitted.best.logloss == pytest.approx(whole.fitted.best.logloss, abs=0.012)


def window_of(user, item, time):
    user = np.array(user)
    log = EncodedLog(*[None] * len(EncodedLog._fields))._replace(
        item_fields={"item": np.array([UNKNOWN, 7, 8])},
        identity=tf.range(3),
        user_fields={"user": np.array([4, 5, 6])},
        first_event=tf.constant([0, 0, 0]),
        block=tf.constant(user, tf.int32),
        item=tf.constant(item),
        history_end=tf.zeros(len(user), tf.int32),
    )
    log = log._replace(item_fields={"item": tf.constant(log.item_fields["item"])})
    return Window(
        log, pl.DataFrame({"user": user, "item": item, "time": time, "label": 1}), False, None
    )


def test_an_id_is_unknown_to_the_rows_before_it_passed_the_filter(config):
    newcomers = Newcomers(config.changed({"model.min_count": 3}))
    windows = [window_of([0, 0], [1, 2], [20, 30]), window_of([0, 1, 2], [1, 1, 1], [10, 15, 18])]
    for window in windows:
        newcomers.count(window)
    logs = [newcomers.hidden(window).log for window in windows]
    items = [tf.gather(log.item_fields["item"], log.item).numpy().tolist() for log in logs]
    users = [tf.gather(log.user_fields["user"], log.block).numpy().tolist() for log in logs]
    assert (items, users) == ([[7, 1], [1, 1, 7]], [[4, 4], [1, 1, 1]])


def test_few_impressions_of_one_history_travel_together(config, bench):
    window = window_of(np.repeat([0, 1, 2], [100, 1, 5]), [1] * 106, 0 * np.arange(106))
    [batches] = Schedule(
        config, with_window(bench.data.train, window), 256, 1, {"label": [0]}
    ).epoch()
    order = batches.chosen[0, :106]
    assert sorted(order) == list(range(106)) != order.tolist()
    assert set(order[1:][np.diff(order) != 1]) <= {*range(0, 100, GROUP_SIZE), 100, 101}


def test_the_batch_size_grows_with_the_log(config):
    config = config.changed({"training.batch_size": None})
    splits = [SimpleNamespace(impressions=n, clicks=0) for n in (50, 999, 200_000, 10**6, 10**8)]
    assert [batch_size(config, split) for split in splits] == [50, 128, 512, 1024, 2048]


def test_weights_keep_their_ratios_from_window_to_window(streamed):
    data, window = copy(streamed), next(streamed.train._reader.read(streamed.train.shards))
    data.train = SimpleNamespace(impressions=100, weight=400)
    for weight in (2.0, 6.0):
        weighted = window._replace(impressions=window.impressions.with_columns(weight=weight))
        assert data._as_it_was_known(weighted).impressions["weight"].to_numpy() == pytest.approx(
            weight / 4
        )


def test_a_split_has_the_same_minutes_however_it_is_read(bench, streamed):
    assert streamed.train.minutes["label"].equals(bench.data.train.minutes["label"])
    assert streamed.train.events_seen == bench.data.train.events_seen
