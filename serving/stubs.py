"""The three calls that a server answers, over gRPC or within this process."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import grpc
from tensorflow_serving.apis.model_service_pb2_grpc import ModelServiceStub
from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub

if TYPE_CHECKING:
    from serving.live_model import LiveModel


class Stubs(NamedTuple):
    """Each takes a request and a `timeout`, and raises `grpc.RpcError`."""

    predict: Callable[..., Any]
    metadata: Callable[..., Any]
    status: Callable[..., Any]

    @classmethod
    def over(cls, channel: grpc.Channel) -> "Stubs":
        prediction, model = PredictionServiceStub(channel), ModelServiceStub(channel)
        return cls(prediction.Predict, prediction.GetModelMetadata, model.GetModelStatus)

    @classmethod
    def in_process(cls, live: "LiveModel") -> "Stubs":
        from serving.services import ModelService, PredictionService  # which load TensorFlow

        prediction, model = PredictionService(live, "REST"), ModelService(live)
        methods = (prediction.Predict, prediction.GetModelMetadata, model.GetModelStatus)
        return cls(*(partial(_call, method) for method in methods))


def _call(method: Callable[..., Any], request: Any, timeout: float) -> Any:
    return method(request, _Call())


class _Call(grpc.RpcError):
    """A servicer's context, and then the error that its client gets."""

    _code: grpc.StatusCode | None = None
    _details = ""

    def abort(self, code: grpc.StatusCode, details: str) -> NoReturn:
        self._code, self._details = code, details
        raise self

    def code(self) -> grpc.StatusCode | None:
        return self._code

    def details(self) -> str:
        return self._details
