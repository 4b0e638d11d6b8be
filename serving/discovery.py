"""gRPC's health check and reflection."""

from functools import cache

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection
from tensorflow_serving.apis import get_model_metadata_pb2, get_model_status_pb2, predict_pb2

_PACKAGE = "tensorflow.serving"
_SERVICES = {
    "PredictionService": {"Predict": predict_pb2, "GetModelMetadata": get_model_metadata_pb2},
    "ModelService": {"GetModelStatus": get_model_status_pb2},
}


def add_discovery(server: grpc.Server) -> None:
    checks = health.HealthServicer()
    for service in _SERVICES:
        checks.set(service, health_pb2.HealthCheckResponse.SERVING)
    health_pb2_grpc.add_HealthServicer_to_server(checks, server)
    reflection.enable_server_reflection([*_described_services(), health.SERVICE_NAME], server)


@cache
def _described_services() -> list[str]:
    """tensorflow-serving-api's own descriptions of them are too old for protobuf to import."""
    file = descriptor_pb2.FileDescriptorProto(
        name="dinflow.proto", package=_PACKAGE, syntax="proto3"
    )
    for name, methods in _SERVICES.items():
        service = file.service.add(name=name)
        for method, messages in methods.items():
            file.dependency.append(messages.DESCRIPTOR.name)
            stem = f".{_PACKAGE}.{method}"
            service.method.add(
                name=method, input_type=f"{stem}Request", output_type=f"{stem}Response"
            )
    descriptor_pool.Default().AddSerializedFile(file.SerializeToString())
    return [f"{_PACKAGE}.{name}" for name in _SERVICES]
