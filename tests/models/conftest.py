"""Small batches of known histories, and layers with weights far from their initial values."""

import numpy as np
import pytest
import tensorflow as tf

from pipeline.trainer.stream.drawing import Drawer
from pipeline.trainer.stream.encoded_log import EncodedLog


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def scramble(random):
    def with_random_weights(layer):
        for weight in layer.weights:
            value = random.normal(0, 0.3, weight.shape)
            weight.assign(np.abs(value) + 0.1 if weight.name == "var" else value)
        return layer

    return with_random_weights


@pytest.fixture
def batch_of():
    def build(config, reach, histories, history_of_impression, items=1000, kinds=0):
        """A history is its sessions' lengths, oldest first. Sessions are a day apart."""
        lengths = [length for history in histories for length in history]
        starts = np.array([place == 0 for length in lengths for place in range(length)], bool)
        ends = np.cumsum([sum(history) for history in histories], dtype=np.int32)
        block = np.array(history_of_impression, np.int32)
        event_time = np.cumsum(np.where(starts, 86_400_000, 1000), dtype=np.int64)
        log = EncodedLog(
            item_fields={"item": tf.range(2, 2 + len(starts) + len(block))},
            identity=tf.range(len(starts) + len(block)),
            user_fields={"user": tf.ones(len(histories), tf.int32)},
            first_event=np.r_[0, ends[:-1]].astype(np.int32),
            event_item=tf.range(len(starts)) % items,
            event_time=event_time,
            event_fields={"kind": np.arange(len(starts)) % kinds} if kinds else {},
            session_start=starts,
            block=block,
            item=(len(starts) + tf.range(len(block))) % items,
            time=np.r_[0, event_time][ends[block]] + 5000,
            history_end=ends[block],
            context_fields={},
            item_record=tf.zeros([len(block), 3]),
        )
        return Drawer(config, reach, log).draw(tf.range(len(block)))[0]

    return build
