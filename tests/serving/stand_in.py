"""A small SavedModel with a ranker's signatures, whose scores can be worked out on paper.

score = bias + 0.1 * (real events with the candidate's id) + 0.01 * (bytes in its id)
        + 0.001 * (sum of the features: a number itself or 0 if NaN, a category's bytes)
"""

from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

MAX_CANDIDATES = 100


def plain_inputs(**changes):
    """One valid request for a stand-in that has no features. It scores bias + [0.01, 0.12]."""
    return {
        "user": np.array(["u"], object),
        "time": np.array([1767225600000]),
        "history_item": np.array([["bb"]], object),
        "history_time": np.array([[1767225000000]]),
        "history_length": np.array([1]),
        "item": np.array([["a", "bb"]], object),
        **changes,
    }


def _worth(feature):
    if feature.dtype == tf.string:
        return tf.cast(tf.strings.length(feature), tf.float32)
    return tf.where(tf.math.is_nan(feature), 0.0, feature)


class StandIn(tf.Module):
    def __init__(self, bias, megabytes, session_size):
        self.table = tf.Variable(tf.fill([megabytes * 2**18 + 1], float(bias)))
        self.session_size = session_size

    def score(self, **inputs):
        item, length = inputs.pop("item"), inputs.pop("history_length")
        width = tf.shape(inputs["history_time"], tf.int64)[1]
        tf.debugging.assert_less_equal(length, width, "history_length is past the end")
        tf.debugging.Assert(
            tf.shape(item)[1] <= MAX_CANDIDATES, ["too many candidates:", tf.shape(item)[1]]
        )
        real = tf.sequence_mask(length, width)
        events = inputs.get("history_item", inputs.get("history_category"))
        seen = (item[:, :, None] == events[:, None, :]) & real[:, None, :]
        score = tf.gather(self.table, tf.zeros_like(item, tf.int32)) + 0.01 * _worth(item)
        score += 0.1 * tf.reduce_sum(tf.cast(seen, tf.float32), -1)
        for name, feature in inputs.items():
            if name not in ("user", "time") and not name.startswith("history_"):
                score += 0.001 * _worth(feature if feature.shape.rank == 2 else feature[:, None])
        return {"score": score}

    def explain(self, **inputs):
        """Two groups of `session_size` events, from the end of the history backwards."""
        score = self.score(**inputs)["score"]
        width = tf.shape(inputs["history_time"], tf.int64)[1]
        group = (inputs["history_length"][:, None] - 1 - tf.range(width)) // self.session_size
        ones = tf.ones_like(score)[:, :, None]
        outputs = {
            "score": score,
            "history_group": tf.where((group >= 0) & (group < 2), group, -1),
            "attention": ones * [0.75, 0.25] + score[:, :, None],
        }
        if self.session_size > 1:
            outputs["evolved_attention"] = ones * [0.4, 0.6]
        return outputs


def export(
    path: Path,
    bias=0.0,
    *,
    user=(),
    context=(),
    item=(),
    fields=("item",),
    megabytes=0,
    session_size=1,
):
    """`user`, `context` and `item` map features to types. Without features it has a warm-up."""
    shared = {
        "user": (tf.string, 1),
        "time": (tf.int64, 1),
        "history_time": (tf.int64, 2),
        "history_length": (tf.int64, 1),
        "item": (tf.string, 2),
        **{f"history_{field}": (tf.string, 2) for field in fields},
        **{name: (dtype, 1) for name, dtype in dict(user).items()},
        **{name: (dtype, 2) for name, dtype in dict(context).items()},
    }
    whole = shared | {name: (dtype, 2) for name, dtype in dict(item).items()}

    def trace(function, inputs):
        specs = {n: tf.TensorSpec([None] * rank, dtype, n) for n, (dtype, rank) in inputs.items()}
        return tf.function(function, autograph=False).get_concrete_function(**specs)

    model = StandIn(bias, megabytes, session_size)
    signatures = {
        "serving_default": trace(model.score, shared),
        "with_item_features": trace(model.score, whole),
        "explain": trace(model.explain, shared),
    }
    tf.saved_model.save(model, str(path), signatures)
    if shared.keys() == plain_inputs().keys():
        write_warmup(path, [plain_inputs()])
    return path


def write_warmup(path, requests):
    (path / "assets.extra").mkdir(exist_ok=True)
    with tf.io.TFRecordWriter(str(path / "assets.extra/tf_serving_warmup_requests")) as writer:
        for inputs in requests:
            log = PredictionLog()
            for name, array in inputs.items():
                log.predict_log.request.inputs[name].CopyFrom(tf.make_tensor_proto(array))
            writer.write(log.SerializeToString())


def plain_request(**changes):
    """`plain_inputs` as a request file holds it."""
    return {
        "user": "u",
        "time": 1767225600000,
        "history": [{"item": "bb", "time": 1767225000000}],
        "candidates": ["a", "bb"],
        **changes,
    }


def featured_request(**changes):
    """For the `featured_model` fixture, with every feature missing. It scores [0.51, 0.62]."""
    history = [{"item": "bb", "kind": "view", "time": 1767225000000}]
    features = dict.fromkeys(["gender", "age", "tab", "position"])
    return plain_request(**{"history": history, **features, **changes})
