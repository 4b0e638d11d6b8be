"""The inputs of the served signatures, and the checks that TensorFlow Serving does not make."""

import tensorflow as tf

from pipeline.config import Config, Feature
from pipeline.records import MAX_TIME

Request = dict[str, tf.Tensor]
MAX_CANDIDATES = 20_000  # over all rows of a request
MAX_HISTORY = 1_000_000  # likewise, padding included
EARLIEST_MILLISECONDS = 10**11  # 1973; as seconds it would be the year 5138


def request_spec(config: Config, item_features: bool = False) -> dict[str, tf.TensorSpec]:
    def dtype(feature: Feature) -> tf.DType:
        return tf.float32 if feature.is_number else tf.string

    per_user = {"user": tf.string, "time": tf.int64, "history_length": tf.int64}
    per_user |= {name: dtype(f) for name, f in config.features_of("user").items()}
    listed = {"item": tf.string, "history_time": tf.int64}
    listed |= {f"history_{name}": tf.string for name in config.event_fields}
    listed |= {name: dtype(f) for name, f in config.features_of("context").items()}
    if item_features:
        listed |= {name: dtype(f) for name, f in config.features_of("item").items()}
    return {
        name: tf.TensorSpec([None] * rank, kind, name)
        for rank, inputs in ((1, per_user), (2, listed))
        for name, kind in inputs.items()
    }


def checked(request: Request, earliest_time: int) -> tuple[Request, tf.Tensor]:
    """The request, once it has passed, and the positions of its real history entries."""
    with tf.control_dependencies(_shape_checks(request)):
        length, times = tf.identity(request["history_length"]), tf.identity(request["history_time"])
    width = tf.shape(times, tf.int64)[1]
    real = tf.where(tf.range(width) < length[:, None])
    every_time = tf.concat([request["time"], tf.gather_nd(times, real)], axis=0)
    earliest, latest = tf.reduce_min(every_time), tf.reduce_max(every_time)
    checks = [
        _require(
            tf.reduce_all((length >= 0) & (length <= width)),
            "history_length must be between 0 and the width of history_time; got",
            length,
            width,
        ),
        _require(
            (earliest >= earliest_time) & (latest < MAX_TIME),
            "time and history_time must be Unix milliseconds, not seconds or microseconds; got",
            earliest,
            latest,
        ),
    ]
    with tf.control_dependencies(checks):
        return {name: tf.identity(value) for name, value in request.items()}, tf.identity(real)


def _shape_checks(request: Request) -> list[tf.Operation]:
    # Unoptimised, so that the real shapes are read, whatever the signature promises.
    shapes = {name: tf.raw_ops.Shape(input=value) for name, value in request.items()}
    rows = tf.size(request["user"])
    candidates, entries = tf.size(request["item"]), tf.size(request["history_time"])
    checks = [
        _require(candidates <= MAX_CANDIDATES, f"At most {MAX_CANDIDATES} candidates:", candidates),
        _require(entries <= MAX_HISTORY, f"At most {MAX_HISTORY} history entries:", entries),
    ]
    rank_1 = tf.reshape(rows, [1])
    by_history = tf.concat([rank_1, shapes["history_time"][-1:]], axis=0)
    by_candidate = tf.concat([rank_1, shapes["item"][-1:]], axis=0)
    for name, shape in shapes.items():
        if request[name].shape.rank == 1:
            axes, wanted = "[B]", rank_1
        elif name.startswith("history_"):
            axes, wanted = "[B, L]", by_history
        else:
            axes, wanted = "[B, N]", by_candidate
        # The marker makes shapes of different ranks unequal, where they would broadcast.
        marked = [tf.pad(each, [[0, 1]], constant_values=-1) for each in (shape, wanted)]
        equal = tf.raw_ops.Equal(x=marked[0], y=marked[1], incompatible_shape_error=False)
        message = f"{name} must have the shape {axes}, which here is"
        checks.append(
            _require(tf.reduce_all(tf.reshape(equal, [-1])), message, wanted, "but has", shape)
        )
    return checks


def _require(condition: tf.Tensor, *message: str | tf.Tensor) -> tf.Operation:
    """Fails with INVALID_ARGUMENT."""
    return tf.raw_ops.Assert(condition=condition, data=[tf.convert_to_tensor(m) for m in message])
