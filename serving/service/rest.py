"""TensorFlow Serving's REST API, on top of the three gRPC calls."""

import base64
import re
from typing import Any

import numpy as np
from google.protobuf.json_format import MessageToDict
from tensorflow.core.framework import types_pb2
from tensorflow_serving.apis.get_model_metadata_pb2 import GetModelMetadataRequest, SignatureDefMap
from tensorflow_serving.apis.get_model_status_pb2 import GetModelStatusRequest
from tensorflow_serving.apis.model_pb2 import ModelSpec
from tensorflow_serving.apis.predict_pb2 import PredictRequest

from serving.errors import BadRequest
from serving.request import read_json
from serving.signatures import DEFAULT_SIGNATURE
from serving.stubs import Stubs
from serving.tensors import read_tensor, type_name, write_tensor

_PATH = re.compile(
    r"(?P<name>[^/:]+)(/versions/(?P<version>[0-9]{1,18})|/labels/(?P<label>[^/:]+))?"
    r"(?P<call>/metadata|:predict)?"
)
_SECONDS = 30
# TensorFlow's type: NumPy's, and those of JSON that it takes.
_TYPES: dict[int, tuple[type, set[type]]] = {
    types_pb2.DT_STRING: (object, {str, dict}),
    types_pb2.DT_FLOAT: (np.float32, {int, float}),
    types_pb2.DT_INT64: (np.int64, {int}),
}


class RestApi:
    """`path` is what follows `/v1/models/`."""

    def __init__(self, stubs: Stubs) -> None:
        self._stubs = stubs

    def get(self, path: str) -> dict[str, Any]:
        spec, call = _parsed(path, "/metadata", None)
        if call:
            spec, signatures = self._signatures(spec)
            described = {
                "name": spec.name,
                "signature_name": "",
                "version": str(spec.version.value),
            }
            return {"model_spec": described, "metadata": {"signature_def": _as_dict(signatures)}}
        reply = self._stubs.status(GetModelStatusRequest(model_spec=spec), timeout=_SECONDS)
        fine = {"error_code": "OK", "error_message": ""}
        statuses = [_as_dict(each) for each in reply.model_version_status]
        return {
            "model_version_status": [
                {"version": "0", **each, "status": fine | each.get("status", {})}
                for each in statuses
            ]
        }

    def post(self, path: str, body: bytes) -> dict[str, Any]:
        spec, _ = _parsed(path, ":predict")
        given = read_json(body)
        if not isinstance(given, dict) or ("instances" in given) == ("inputs" in given):
            raise BadRequest("Send an object with exactly one of the keys 'instances' and 'inputs'")
        name = given.get("signature_name") or DEFAULT_SIGNATURE
        signatures = dict(self._signatures(spec)[1].signature_def)
        if not isinstance(name, str) or name not in signatures:
            raise BadRequest(f'Serving signature name: "{name}" not found in signature def')
        wanted = signatures[name].inputs
        inputs = given["inputs"] if "inputs" in given else _stacked(given["instances"], set(wanted))
        request = PredictRequest(model_spec=spec)
        request.model_spec.signature_name = name
        for key, info in wanted.items():
            if not isinstance(inputs, dict) or key not in inputs:
                raise BadRequest(f"Missing named input: {key} in 'inputs' object.")
            write_tensor(request.inputs[key], _array(key, inputs[key], info.dtype))
        reply = self._stubs.predict(request, timeout=_SECONDS)
        outputs = {key: read_tensor(tensor).tolist() for key, tensor in reply.outputs.items()}
        if len(outputs) == 1:
            return {"outputs" if "inputs" in given else "predictions": outputs.popitem()[1]}
        if "inputs" in given:
            return {"outputs": outputs}
        rows = zip(*outputs.values(), strict=True)
        return {"predictions": [dict(zip(outputs, row, strict=True)) for row in rows]}

    def _signatures(self, spec: ModelSpec) -> tuple[ModelSpec, SignatureDefMap]:
        request = GetModelMetadataRequest(model_spec=spec, metadata_field=["signature_def"])
        reply = self._stubs.metadata(request, timeout=_SECONDS)
        return reply.model_spec, SignatureDefMap.FromString(reply.metadata["signature_def"].value)


def _parsed(path: str, *calls: str | None) -> tuple[ModelSpec, str | None]:
    if not (match := _PATH.fullmatch(path)) or match["call"] not in calls:
        raise BadRequest(f"Malformed request: /v1/models/{path[:200]}")
    spec = ModelSpec(name=match["name"], version_label=match["label"])
    if match["version"]:
        spec.version.value = int(match["version"])
    return spec, match["call"]


def _as_dict(message: Any) -> dict[str, Any]:
    return MessageToDict(message, preserving_proto_field_name=True)


def _stacked(instances: Any, names: set[str]) -> dict[str, list]:
    rows = instances if isinstance(instances, list) else []
    if not rows or not all(isinstance(row, dict) and row.keys() == names for row in rows):
        raise BadRequest(f"'instances' must be a list of objects with the keys {sorted(names)}")
    return {name: [row[name] for row in rows] for name in names}


def _array(name: str, value: Any, dtype: int) -> np.ndarray:
    numpy_type, json_types = _TYPES.get(dtype, (object, set()))
    try:
        array = np.array(value, object)
        values = array.ravel().tolist()
        if set(map(type, values)) <= json_types:
            values = list(map(_bytes, values)) if dtype == types_pb2.DT_STRING else values
            return np.array(values, numpy_type).reshape(array.shape)
    except (ValueError, OverflowError, KeyError, TypeError):
        pass
    raise BadRequest(f"JSON Value of {name} is not of expected type: {type_name(dtype)}")


def _bytes(value: str | dict[str, str]) -> bytes:
    return value.encode() if isinstance(value, str) else base64.b64decode(value["b64"])
