"""Predict, GetModelMetadata and GetModelStatus, with TensorFlow Serving's codes and messages."""

import time
from contextlib import suppress
from typing import Any, NoReturn

import grpc
import tensorflow as tf
from grpc import StatusCode
from tensorflow_serving.apis import get_model_metadata_pb2 as metadata_pb2
from tensorflow_serving.apis import get_model_status_pb2 as status_pb2
from tensorflow_serving.apis.model_service_pb2_grpc import ModelServiceServicer
from tensorflow_serving.apis.predict_pb2 import PredictRequest, PredictResponse
from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceServicer

from serving import metrics
from serving.errors import BadRequest, ModelNotFound, without_traces
from serving.live_model import LiveModel, Servable
from serving.predict_inputs import read_inputs
from serving.signatures import DEFAULT_SIGNATURE
from serving.tensors import write_tensor

_MAX_MESSAGE_BYTES = 1024
# TensorFlow's error codes are gRPC's.
_STATUS_CODES = {code.value[0]: code for code in StatusCode}


class PredictionService(PredictionServiceServicer):
    def __init__(self, live: LiveModel, entrypoint: str = "GRPC") -> None:
        self._live = live
        self._latency = metrics.PREDICT_MICROSECONDS.labels(live.name, "Predict", entrypoint)

    def Predict(self, request: PredictRequest, context: grpc.ServicerContext) -> PredictResponse:
        started = time.perf_counter()
        try:
            response = self._predict(request, context)
        except Exception:
            code = context.code() or StatusCode.UNKNOWN
            metrics.PREDICTS.labels(self._live.name, code.name).inc()
            raise
        metrics.PREDICTS.labels(self._live.name, StatusCode.OK.name).inc()
        self._latency.observe(1e6 * (time.perf_counter() - started))
        return response

    def _predict(self, request: PredictRequest, context: grpc.ServicerContext) -> PredictResponse:
        with self._borrow(request, context) as servable:
            name = request.model_spec.signature_name or DEFAULT_SIGNATURE
            signature = servable.model.signatures.get(name)
            if signature is None:
                message = f'Serving signature key "{name}" not found.'
                _fail(context, StatusCode.FAILED_PRECONDITION, message)
            try:
                inputs = read_inputs(request, signature)
                wanted = _wanted_outputs(request, signature)
                outputs = servable.model.run(name, inputs)
            except BadRequest as error:
                _fail(context, StatusCode.INVALID_ARGUMENT, str(error))
            except tf.errors.OpError as error:
                _fail(context, _STATUS_CODES[error.error_code], without_traces(error.message))
        response = PredictResponse()
        response.model_spec.name = self._live.name
        response.model_spec.version.value = servable.version
        response.model_spec.signature_name = name
        for output in wanted:
            write_tensor(response.outputs[output], outputs[output])
        return response

    def GetModelMetadata(
        self, request: metadata_pb2.GetModelMetadataRequest, context: grpc.ServicerContext
    ) -> metadata_pb2.GetModelMetadataResponse:
        _require_spec(request, context)
        if not request.metadata_field:
            message = "GetModelMetadataRequest must specify at least one metadata_field"
            _fail(context, StatusCode.INVALID_ARGUMENT, message)
        for field in request.metadata_field:
            if field != "signature_def":
                message = f"Metadata field {field} is not supported"
                _fail(context, StatusCode.INVALID_ARGUMENT, message)
        response = metadata_pb2.GetModelMetadataResponse()
        with self._borrow(request, context) as servable:
            signatures = metadata_pb2.SignatureDefMap(signature_def=servable.model.signature_defs)
        response.model_spec.name = self._live.name
        response.model_spec.version.value = servable.version
        response.metadata["signature_def"].Pack(signatures)
        return response

    def _borrow(self, request: Any, context: grpc.ServicerContext) -> Servable:
        spec = _require_spec(request, context)
        if not spec.name:
            _fail(context, StatusCode.INVALID_ARGUMENT, "ModelSpec has no name specified.")
        pinned = spec.version.value if spec.HasField("version") else None
        if spec.HasField("version_label"):
            pinned = self._live.policy.labels.get(spec.version_label)
            if pinned is None:
                message = f"Unrecognized servable version label: {spec.version_label}"
                _fail(context, StatusCode.INVALID_ARGUMENT, message)
        servable = None
        with suppress(ModelNotFound):
            servable = self._live.borrow(pinned) if spec.name == self._live.name else None
        if servable is None:
            asked = f"Latest({spec.name})" if pinned is None else f"Specific({spec.name}, {pinned})"
            _fail(context, StatusCode.NOT_FOUND, f"Servable not found for request: {asked}")
        return servable


class ModelService(ModelServiceServicer):
    def __init__(self, live: LiveModel) -> None:
        self._live = live

    def GetModelStatus(
        self, request: status_pb2.GetModelStatusRequest, context: grpc.ServicerContext
    ) -> status_pb2.GetModelStatusResponse:
        spec = _require_spec(request, context)
        statuses = self._live.statuses() if spec.name == self._live.name else {}
        if spec.HasField("version"):
            version = spec.version.value
            if version not in statuses:
                message = f"Could not find version {version} of model {spec.name}"
                _fail(context, StatusCode.NOT_FOUND, message)
            statuses = {version: statuses[version]}
        if not statuses:
            message = f"Could not find any versions of model {spec.name}"
            _fail(context, StatusCode.NOT_FOUND, message)
        return status_pb2.GetModelStatusResponse(model_version_status=statuses.values())


def _wanted_outputs(request: PredictRequest, signature: Any) -> list[str]:
    wanted: list[str] = []
    for name in request.output_filter:
        if name not in signature.outputs:
            raise BadRequest(
                f"output tensor alias not found in signature: {name} Outputs expected to be in "
                f"the set {{{','.join(sorted(signature.outputs))}}}."
            )
        if name in wanted:
            raise BadRequest(f"duplicate output tensor alias: {name}")
        wanted.append(name)
    return wanted or list(signature.outputs)


def _require_spec(request: Any, context: grpc.ServicerContext) -> Any:
    if not request.HasField("model_spec"):
        _fail(context, StatusCode.INVALID_ARGUMENT, "Missing ModelSpec")
    return request.model_spec


def _fail(context: grpc.ServicerContext, code: StatusCode, message: str) -> NoReturn:
    if len(encoded := message.encode()) > _MAX_MESSAGE_BYTES:
        message = encoded[:_MAX_MESSAGE_BYTES].decode(errors="ignore") + "...TRUNCATED"
    context.abort(code, message)
    raise AssertionError("abort always raises")
