"""Writes a SavedModel with its warm-up requests."""

from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow_serving.apis import prediction_log_pb2

from pipeline.config import Config
from pipeline.trainer.export.request import request_spec
from pipeline.trainer.export.served_model import ServedModel
from pipeline.trainer.fit import Fitted
from pipeline.trainer.stream.training_data import TrainingData
from serving.versions import EXTRAS, WARMUP_FILE

_WARM_UPS = [  # signature, events, candidates
    ("serving_default", 0, 1),
    ("serving_default", 50, 200),
    ("with_item_features", 5, 5),
    ("explain", 5, 5),
]


def export_model(config: Config, data: TrainingData, fitted: Fitted, folder: Path) -> None:
    """Traced on the CPU and without XLA, whatever the model was trained on."""
    specs = {
        "serving_default": request_spec(config),
        "with_item_features": request_spec(config, describes_items=True),
        "explain": request_spec(config),
    }
    with tf.device("CPU"):
        model = ServedModel(config, data, fitted)
    signatures = {
        name: tf.function(getattr(model, name), autograph=False).get_concrete_function(**spec)
        for name, spec in specs.items()
    }
    # Only the encoder and the variables are saved as objects: the functions are in the signatures.
    root = tf.Module()
    root.saved = model.saved
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    tf.saved_model.save(root, str(folder), signatures, options)

    (folder / EXTRAS).mkdir()
    now = fitted.trained_until
    with tf.io.TFRecordWriter(str(folder / WARMUP_FILE)) as writer:
        for signature, events, candidates in _WARM_UPS:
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
        shape = (1, events if name.startswith("history_") else candidates)[: tensor.shape.rank]
        value = b"warm-up" if tensor.dtype == tf.string else 1
        request[name] = np.full(shape, value, tensor.dtype.as_numpy_dtype)
    request["time"][:], request["history_length"][:] = now, events
    request["history_time"][:] = np.maximum(now - 10_000 * np.arange(1, events + 1) ** 3, now // 2)
    return request
