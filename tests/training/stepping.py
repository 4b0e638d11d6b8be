"""Training on chosen impressions."""

from copy import copy

import tensorflow as tf

from pipeline.trainer.devices import Pace
from pipeline.trainer.layers.backend import Tricks
from pipeline.trainer.learner import Manner
from pipeline.trainer.stream.examples import Examples


def one_step(config, learner, batches):
    examples = iter(Examples(config, learner.ranker.reach).of(batches))
    learner.train(examples, tf.constant(1), Pace(Tricks(), 1), Manner.of(1))
    return learner.state()


def with_window(split, window):
    split = copy(split)
    split.windows, split.clicks = lambda _=None: iter([window]), window.impressions["label"].sum()
    return split


def with_labels(data, validation, train=None):
    def labelled(window, labels):
        return window._replace(impressions=window.impressions.with_columns(label=labels))

    data = copy(data)
    data.validation = labelled(data.validation, validation)
    data.newest = with_window(data.newest, labelled(next(data.newest.windows()), validation))
    if train is not None:
        data.train = with_window(data.train, labelled(next(data.train.windows()), train))
    return data
