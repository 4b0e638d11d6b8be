"""Writes a SavedModel with its warm-up requests."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import tensorflow as tf
from tensorflow_serving.apis import prediction_log_pb2

from pipeline.config import Config
from pipeline.fields import event_features, item_features
from pipeline.trainer.export.request import request_spec
from pipeline.trainer.export.served_model import ServedModel
from pipeline.trainer.fit import Fitted
from pipeline.trainer.stream.training_data import TrainingData
from serving.versions import EXTRAS, WARMUP_FILE

Specs = dict[str, dict[str, tf.TensorSpec]]  # by signature and input
_WARM_UPS = [  # signature, events, candidates
    ("serving_default", 0, 1),
    ("serving_default", 50, 200),
    ("with_item_features", 5, 5),
    ("with_event_features", 5, 5),
    ("explain", 5, 5),
]


def export_model(config: Config, data: TrainingData, fitted: Fitted, folder: Path) -> None:
    """Traced on the CPU and without XLA, whatever the model was trained on."""
    sizes, of_items = data.encoder.vector_sizes, item_features(config)
    specs = {
        "serving_default": request_spec(config, sizes),
        "with_item_features": request_spec(config, sizes, of_items),
        "explain": request_spec(config, sizes),
    }
    if of_events := event_features(config):
        specs["with_event_features"] = request_spec(config, sizes, [*of_items, *of_events])
    with TemporaryDirectory() as scratch:
        with tf.device("CPU"):
            model = ServedModel(config, data, fitted, Path(scratch))
        _save(model, specs, folder)
    _write_warm_ups(config, specs, fitted.trained_until, folder)


def _save(model: ServedModel, specs: Specs, folder: Path) -> None:
    # The one with the most inputs first, so that the others reuse its trace of the scoring.
    signatures = {
        name: tf.function(getattr(model, name), autograph=False).get_concrete_function(**spec)
        for name, spec in sorted(specs.items(), key=lambda each: -len(each[1]))
    }
    # Only the encoder and the variables are saved as objects: the functions are in the signatures.
    root = tf.Module()
    root.saved = model.saved
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    tf.saved_model.save(root, str(folder), signatures, options)


def _write_warm_ups(config: Config, specs: Specs, now: int, folder: Path) -> None:
    (folder / EXTRAS).mkdir()
    with tf.io.TFRecordWriter(str(folder / WARMUP_FILE)) as writer:
        for signature, events, candidates in (each for each in _WARM_UPS if each[0] in specs):
            record = prediction_log_pb2.PredictionLog()
            request = record.predict_log.request
            request.model_spec.name, request.model_spec.signature_name = config.name, signature
            for name, value in invented_request(specs[signature], now, events, candidates).items():
                request.inputs[name].CopyFrom(tf.make_tensor_proto(value))
            writer.write(record.SerializeToString())


def invented_request(
    spec: dict[str, tf.TensorSpec], now: int, events: int, candidates: int
) -> dict[str, np.ndarray]:
    """A request that holds no real user's data."""
    request = {}
    for name, tensor in spec.items():
        open_sizes = iter((1, events if name.startswith("history_") else candidates))
        shape = [size or next(open_sizes) for size in tensor.shape]
        value = b"warm-up" if tensor.dtype == tf.string else 1
        request[name] = np.full(shape, value, tensor.dtype.as_numpy_dtype)
    request["time"][:], request["history_length"][:] = now, events
    request["history_time"][:] = np.maximum(now - 10_000 * np.arange(1, events + 1) ** 3, now // 2)
    return request
