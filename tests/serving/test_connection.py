"""Deadlines, retries, TLS and the relay, against servers that misbehave on purpose."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from tempfile import TemporaryDirectory

import grpc
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from tensorflow_serving.apis import prediction_service_pb2_grpc

from serving.addresses import listen
from serving.client import Padding, RankingClient, Tls
from serving.errors import ServingError, Unreachable
from serving.live_model import LiveModel
from serving.relay import relay
from serving.request import RankingRequest
from serving.services import PredictionService
from tests.serving.servers import NAME, push
from tests.serving.stand_in import plain_request

REQUEST = RankingRequest.parse(plain_request())


class Faulty(PredictionService):
    """Records each Predict, and first fails with each of `faults` or hangs."""

    def __init__(self, live, faults=(), hang=False):
        super().__init__(live)
        self.faults, self.hang, self.requests = list(faults), hang, []

    def Predict(self, request, context):
        self.requests.append(request)
        if self.hang:
            ended = threading.Event()
            if context.add_callback(ended.set):
                ended.wait(10)
        if self.faults:
            context.abort(self.faults.pop(), "on purpose")
        return super().Predict(request, context)


@pytest.fixture(scope="module")
def live(plain_model, tmp_path_factory):
    base = tmp_path_factory.mktemp("served")
    push(plain_model, base, 1)
    live = LiveModel(NAME, base)
    yield live
    live.close()


@contextmanager
def serving(service, credentials=None, address="127.0.0.1:0"):
    with ThreadPoolExecutor(2) as workers:
        server = grpc.server(workers)
        prediction_service_pb2_grpc.add_PredictionServiceServicer_to_server(service, server)
        if credentials:
            port = server.add_secure_port(address, credentials)
        else:
            port = server.add_insecure_port(address)
        server.start()
        try:
            yield f"127.0.0.1:{port}"
        finally:
            server.stop(None).wait()


def best(target, **options):
    with RankingClient(target, NAME, **options) as client:
        return client.rank(REQUEST).ranking[0].item


def test_unavailable_is_retried_a_bounded_number_of_times(live):
    service = Faulty(live, [grpc.StatusCode.UNAVAILABLE] * 5)
    with serving(service) as target:
        with pytest.raises(Unreachable, match="on purpose"):
            best(target, retries=2)
        assert len(service.requests) == 3
        assert best(target, retries=2) == "bb"


def test_other_failures_are_not_retried(live):
    service = Faulty(live, [grpc.StatusCode.INTERNAL])
    with serving(service) as target, pytest.raises(ServingError, match="INTERNAL: on purpose"):
        best(target)
    assert len(service.requests) == 1


def test_the_deadline_bounds_a_call(live):
    with serving(Faulty(live, hang=True)) as target:
        start = time.monotonic()
        with pytest.raises(Unreachable, match=r"did not answer within 0\.3 s"):
            best(target, timeout=0.3)
        assert time.monotonic() - start < 5


def test_no_server(dead_target):
    with pytest.raises(Unreachable, match=f"{dead_target} is unavailable.*dinflow serve"):
        best(dead_target)


def test_padding_fixes_the_shapes_on_the_wire(live):
    service = Faulty(live)
    with serving(service) as target:
        best(target, padding=Padding(history=6, candidates=4))
    inputs = service.requests[0].inputs
    widths = [inputs[n].tensor_shape.dim[1].size for n in ["history_item", "history_time", "item"]]
    assert widths == [6, 6, 4]
    assert inputs["history_length"].int64_val == [1]


def self_signed(folder, name):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    day = timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(subject, subject, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(name)]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    paths = folder / f"{name}.crt", folder / f"{name}.key"
    paths[0].write_bytes(certificate.public_bytes(pem))
    paths[1].write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain))
    return paths


def test_mutual_tls(live, tmp_path):
    server_certificate, server_key = self_signed(tmp_path, "ranker.test")
    certificate, key = self_signed(tmp_path, "caller.test")
    credentials = grpc.ssl_server_credentials(
        [(server_key.read_bytes(), server_certificate.read_bytes())], certificate.read_bytes(), True
    )
    with serving(PredictionService(live), credentials) as target:
        assert best(target, tls=Tls(server_certificate, certificate, key, "ranker.test")) == "bb"
        for tls, advice in [
            (None, "does not expect TLS"),
            (Tls(certificate, certificate, key, "ranker.test"), "certificate is trusted"),
            (Tls(server_certificate, certificate, key, "other.test"), "certificate is trusted"),
        ]:
            with pytest.raises(Unreachable, match=advice):
                best(target, tls=tls, retries=0)


def test_grpc_passes_through_the_relay_until_it_stops(live):
    listener = listen("127.0.0.1", 0)
    client = RankingClient(f"127.0.0.1:{listener.getsockname()[1]}", NAME, retries=0)
    with (
        TemporaryDirectory() as folder,
        serving(PredictionService(live), address=f"unix:{folder}/grpc"),
        client,
    ):
        with relay(listener, f"{folder}/grpc"):
            large = RankingRequest.parse(plain_request(user="u" * 1_000_000))
            assert client.rank(large).ranking[0].item == "bb"
        with pytest.raises(Unreachable):
            client.rank(REQUEST)
