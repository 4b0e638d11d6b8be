"""The checks that TensorFlow Serving makes on a Predict request, in its order and its words."""

from typing import Any

import numpy as np
from tensorflow_serving.apis.predict_pb2 import PredictRequest

from serving.errors import BadRequest
from serving.tensors import read_tensor, type_name


def read_inputs(request: PredictRequest, signature: Any) -> dict[str, np.ndarray]:
    """The request's tensors, if their names and types are the SignatureDef's. Not their shapes."""
    sent, wanted = request.inputs, signature.inputs
    if len(sent) != len(wanted):
        raise BadRequest(
            f"input size does not match signature: {len(sent)}!={len(wanted)} "
            f"len({_listed(set(sent))}) != len({_listed(set(wanted))}). "
            f"Sent extra: {_listed(set(sent) - set(wanted))}. "
            f"Missing but required: {_listed(set(wanted) - set(sent))}."
        )
    inputs = {}
    for name, info in wanted.items():
        if name not in sent:
            raise BadRequest(
                f"Signature input alias: {name}(feed name: {info.name}) not found in request "
                "and no default value provided. Inputs expected to be in the request "
                f"{_listed(set(sent))}, or default input alias set: "
            )
        tensor = sent[name]
        if tensor.dtype and tensor.dtype != info.dtype:
            position = sorted(other.name for other in wanted.values()).index(info.name)
            raise BadRequest(
                f"Expects arg[{position}] to be {type_name(info.dtype)} "
                f"but {type_name(tensor.dtype)} is provided (input {name})"
            )
        try:
            inputs[name] = read_tensor(tensor)
        except ValueError as error:
            raise BadRequest(f"tensor parsing error: {name} ({error})") from None
    return inputs


def _listed(names: set[str]) -> str:
    return "{" + ",".join(sorted(names)) + "}"
