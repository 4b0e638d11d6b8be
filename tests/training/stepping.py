"""Training on chosen impressions."""

from copy import copy

import tensorflow as tf

from pipeline.trainer.devices import Pace
from pipeline.trainer.layers.backend import Tricks
from pipeline.trainer.stream.examples import Examples


def one_step(config, learner, batches):
    examples = iter(Examples(config, learner.ranker.reach).of(batches))
    learner.train(examples, tf.constant(1), Pace(Tricks(), 1), 1.0)
    return learner.state()


def with_windows(data, train, validation):
    data = copy(data)
    data.windows, data.validation = lambda _=None: iter([train]), validation
    data.clicks = train.impressions["label"].sum()
    return data
