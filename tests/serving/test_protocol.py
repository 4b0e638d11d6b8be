"""TensorFlow Serving's gRPC API, on every kind of server. Nothing here uses dinflow's client."""

import grpc
import numpy as np
import pytest
import tensorflow as tf
from tensorflow_serving.apis.get_model_metadata_pb2 import GetModelMetadataRequest, SignatureDefMap
from tensorflow_serving.apis.get_model_status_pb2 import GetModelStatusRequest, ModelVersionStatus
from tensorflow_serving.apis.model_service_pb2_grpc import ModelServiceStub
from tensorflow_serving.apis.predict_pb2 import PredictRequest
from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub

from serving.channel import open_channel
from tests.serving.stand_in import plain_inputs

SHOP = {"name": "shop"}
INVALID, NOT_FOUND = "INVALID_ARGUMENT", "NOT_FOUND"
LOOKUP_FAULTS = [
    (None, INVALID, "Missing ModelSpec"),
    ({"name": ""}, INVALID, "ModelSpec has no name specified."),
    (SHOP | {"version_label": "x"}, INVALID, "Unrecognized servable version label: x"),
    ({"name": "other"}, NOT_FOUND, "Servable not found for request: Latest(other)"),
    (SHOP | {"version": {"value": 6}}, NOT_FOUND, "not found for request: Specific(shop, 6)"),
]


@pytest.fixture
def channel(plain_target):
    with open_channel(plain_target, 0, None) as channel:
        yield channel


@pytest.fixture
def stub(channel):
    return PredictionServiceStub(channel)


def predict_request(spec=SHOP, outputs=(), **changes):
    arrays = {name: array for name, array in plain_inputs(**changes).items() if array is not None}
    inputs = {name: tf.make_tensor_proto(array) for name, array in arrays.items()}
    return PredictRequest(model_spec=spec, inputs=inputs, output_filter=outputs)


def assert_fails(method, request, code, fragment):
    with pytest.raises(grpc.RpcError) as caught:
        method(request, timeout=10)
    assert caught.value.code().name == code
    assert fragment in caught.value.details()
    return caught.value.details()


@pytest.mark.parametrize("spec", [SHOP, SHOP | {"version": {"value": 7}}])
def test_predict_names_what_served_it_and_replies_in_typed_fields(stub, spec):
    reply = stub.Predict(predict_request(spec), timeout=10)
    served = reply.model_spec
    assert (served.name, served.version.value) == ("shop", 7)
    assert served.signature_name == "serving_default"
    assert list(reply.outputs["score"].float_val) == pytest.approx([0.01, 0.12])
    assert [dimension.size for dimension in reply.outputs["score"].tensor_shape.dim] == [1, 2]


def test_predict_takes_a_batch_with_empty_histories(stub):
    request = predict_request(
        user=[b"u", b"v"],
        time=np.array([5, 6]),
        history_item=np.zeros((2, 0), "S1"),
        history_time=np.zeros((2, 0), np.int64),
        history_length=np.array([0, 0]),
        item=[[b"a"], [b"bbb"]],
    )
    score = tf.make_ndarray(stub.Predict(request, timeout=10).outputs["score"])
    np.testing.assert_allclose(score, [[0.01], [0.03]], atol=1e-6)


def test_output_filter(stub):
    explain = SHOP | {"signature_name": "explain"}
    assert len(stub.Predict(predict_request(explain), timeout=10).outputs) == 3
    reply = stub.Predict(predict_request(explain, ["attention"]), timeout=10)
    assert list(reply.outputs) == ["attention"]


@pytest.mark.parametrize(("spec", "code", "fragment"), LOOKUP_FAULTS)
def test_model_lookup(stub, spec, code, fragment):
    assert_fails(stub.Predict, predict_request(spec), code, fragment)
    request = GetModelMetadataRequest(model_spec=spec, metadata_field=["signature_def"])
    assert_fails(stub.GetModelMetadata, request, code, fragment)


def test_unknown_signature(stub):
    request = predict_request(SHOP | {"signature_name": "x"})
    assert_fails(stub.Predict, request, "FAILED_PRECONDITION", 'signature key "x" not found.')


@pytest.mark.parametrize(
    ("changes", "fragment"),
    [
        ({"time": None}, "Sent extra: {}. Missing but required: {time}."),
        ({"more": [1]}, "input size does not match signature: 7!=6"),
        ({"time": None, "when": [1]}, "Signature input alias: time(feed name: "),
        ({"history_length": np.array([1], np.int32)}, "to be int64 but int32 is provided"),
        ({"outputs": ["x"]}, "output tensor alias not found in signature: x"),
        ({"outputs": ["score", "score"]}, "duplicate output tensor alias: score"),
        ({"history_length": np.array([2])}, "history_length is past the end"),
    ],
)
def test_invalid_predict_requests(stub, changes, fragment):
    assert_fails(stub.Predict, predict_request(**changes), INVALID, fragment)


def test_malformed_tensor(stub):
    request = predict_request()
    request.inputs["time"].tensor_content = b"123"
    assert_fails(stub.Predict, request, INVALID, "tensor parsing error: time")


def test_long_messages_are_cut(stub):
    request = predict_request({"name": "x" * 5000})
    assert assert_fails(stub.Predict, request, NOT_FOUND, "Servable")[1024:] == "...TRUNCATED"


def test_a_request_above_grpcs_default_limit(stub):
    reply = stub.Predict(predict_request(user=[b"u" * 5_000_000]), timeout=10)
    assert len(reply.outputs["score"].float_val) == 2


def test_metadata_holds_every_signature(stub):
    request = GetModelMetadataRequest(model_spec=SHOP, metadata_field=["signature_def"])
    reply, signatures = stub.GetModelMetadata(request, timeout=10), SignatureDefMap()
    assert reply.metadata["signature_def"].Unpack(signatures)
    assert reply.model_spec.version.value == 7
    assert {"__saved_model_init_op", "explain"} < set(signatures.signature_def)
    assert set(signatures.signature_def["serving_default"].inputs) == set(plain_inputs())


@pytest.mark.parametrize(
    ("fields", "fragment"), [([], "at least one metadata_field"), (["x"], "x is not supported")]
)
def test_metadata_fields(stub, fields, fragment):
    request = GetModelMetadataRequest(model_spec=SHOP, metadata_field=fields)
    assert_fails(stub.GetModelMetadata, request, INVALID, fragment)


@pytest.mark.parametrize("choice", [{}, {"version": {"value": 7}}, {"version_label": "ignored"}])
def test_status(channel, choice):
    request = GetModelStatusRequest(model_spec=SHOP | choice)
    (status,) = ModelServiceStub(channel).GetModelStatus(request, timeout=10).model_version_status
    assert (status.version, status.state) == (7, ModelVersionStatus.AVAILABLE)
    assert status.status.error_code == 0


@pytest.mark.parametrize(
    ("spec", "code", "fragment"),
    [
        (None, INVALID, "Missing ModelSpec"),
        ({"name": "other"}, NOT_FOUND, "Could not find any versions of model other"),
        (SHOP | {"version": {"value": 6}}, NOT_FOUND, "Could not find version 6 of model shop"),
    ],
)
def test_status_faults(channel, spec, code, fragment):
    request = GetModelStatusRequest(model_spec=spec)
    assert_fails(ModelServiceStub(channel).GetModelStatus, request, code, fragment)
