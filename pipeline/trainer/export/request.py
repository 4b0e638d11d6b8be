"""The inputs of the served signatures, and the checks that TensorFlow Serving does not make."""

from collections.abc import Mapping, Sequence

import tensorflow as tf

from pipeline.config import Config
from pipeline.fields import Field, request_fields
from pipeline.records import MAX_TIME
from pipeline.transform.schema import dtype_of
from serving.limits import MAX_CANDIDATES, MAX_HISTORY, MERGED_ROWS

Request = dict[str, tf.Tensor]
_MAX_PAIRS = MERGED_ROWS * MAX_CANDIDATES
_COMPARED_AXES = 4


def request_spec(
    config: Config, vector_sizes: Mapping[str, int], more: Sequence[Field] = ()
) -> dict[str, tf.TensorSpec]:
    """Only a vector's own axis has a fixed size."""
    specs = {"history_length": tf.TensorSpec([None], tf.int64, "history_length")}
    for field in (*request_fields(config), *more):
        axes: list[int | None] = [None] * (1 if field.owner == "user" or field.key == "time" else 2)
        dtype = dtype_of(field)
        if field.type == "vector":
            axes, dtype = [*axes, vector_sizes[field.name]], tf.float32
        specs[field.input] = tf.TensorSpec(axes, dtype, field.input)
    return specs


def checked(
    request: Request, earliest_time: int, vector_sizes: Mapping[str, int] | None = None
) -> tuple[Request, tf.Tensor]:
    """The request, once it has passed, and the positions of its real history entries."""
    with tf.control_dependencies(_shape_checks(request, vector_sizes or {})):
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


def _shape_checks(request: Request, vector_sizes: Mapping[str, int]) -> list[tf.Operation]:
    # Unoptimised, so that the real shapes are read, whatever the signature promises.
    shapes = {name: tf.raw_ops.Shape(input=value) for name, value in request.items()}
    rows = tf.size(request["user"])
    pairs, entries = tf.size(request["item"]), tf.size(request["history_time"])
    candidates = pairs // tf.maximum(rows, 1)
    checks = [
        _require(candidates <= MAX_CANDIDATES, f"At most {MAX_CANDIDATES} candidates:", candidates),
        _require(rows <= MAX_CANDIDATES, f"At most {MAX_CANDIDATES} rows:", rows),
        _require(pairs <= _MAX_PAIRS, f"At most {_MAX_PAIRS} candidates over all rows:", pairs),
        _require(entries <= MAX_HISTORY, f"At most {MAX_HISTORY} history entries:", entries),
    ]
    rank_1 = tf.reshape(rows, [1])
    by_history = tf.concat([rank_1, shapes["history_time"][-1:]], axis=0)
    by_candidate = tf.concat([rank_1, shapes["item"][-1:]], axis=0)
    for name, shape in shapes.items():
        size = vector_sizes.get(name.removeprefix("history_"))
        if request[name].shape.rank == 1 + bool(size):
            axes, wanted = "B", rank_1
        elif name.startswith("history_"):
            axes, wanted = "B, L", by_history
        else:
            axes, wanted = "B, N", by_candidate
        if size:
            axes, wanted = f"{axes}, {size}", tf.concat([wanted, [size]], axis=0)
        equal = tf.reduce_all(_of_one_length(shape) == _of_one_length(wanted))
        message = f"{name} must have the shape [{axes}], which here is"
        checks.append(_require(equal, message, wanted, "but has", shape))
    return checks


def _of_one_length(shape: tf.Tensor) -> tf.Tensor:
    """So that shapes of different ranks can be compared. No input has that many axes."""
    return tf.slice(tf.pad(shape, [[0, _COMPARED_AXES]], constant_values=-1), [0], [_COMPARED_AXES])


def _require(condition: tf.Tensor, *message: str | tf.Tensor) -> tf.Operation:
    """Fails with INVALID_ARGUMENT."""
    return tf.raw_ops.Assert(condition=condition, data=[tf.convert_to_tensor(m) for m in message])
