"""A small gRPC server with TensorFlow Serving's API, for machines without the real one."""

import logging
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Self

import grpc
from tensorflow_serving.apis import model_service_pb2_grpc, prediction_service_pb2_grpc

from serving.addresses import LOOPBACK, join_address, unavailable
from serving.discovery import add_discovery
from serving.live_model import LiveModel, Policy
from serving.services import ModelService, PredictionService
from serving.stubs import Stubs
from serving.threads import cores

_log = logging.getLogger(__name__)
_GRACE_SECONDS = 5
_OPTIONS = [
    # By default gRPC would share a port in use, and answer only some of its requests.
    ("grpc.so_reuseport", 0),
    ("grpc.max_receive_message_length", 2**31 - 1),
]


class EmbeddedServer:
    """Serves the highest version under `base_path` for as long as its `with` block lasts."""

    target: str
    """`host:port`, with the port that the system chose if 0 was asked for."""
    stubs: Stubs
    """The same calls, without the network."""

    def __init__(
        self,
        name: str,
        base_path: str | Path,
        host: str = LOOPBACK,
        port: int = 0,
        *,
        policy: Policy | None = None,
        poll_seconds: float = 1.0,
    ) -> None:
        self._name, self._base_path = name, Path(base_path)
        self._host, self._port = host, port
        self._policy, self._poll_seconds = policy, poll_seconds
        self._stopping = threading.Event()

    def __enter__(self) -> Self:
        self._stopping.clear()
        with ExitStack() as stack:
            live = LiveModel(self._name, self._base_path, self._policy)
            stack.callback(live.close)
            self.stubs = Stubs.in_process(live)
            workers = ThreadPoolExecutor(max(4, cores()), "serving")
            server = self._bind(live, stack.enter_context(workers))
            server.start()
            stack.callback(lambda: server.stop(_GRACE_SECONDS).wait())
            poller = threading.Thread(target=self._poll, args=[live], name="versions", daemon=True)
            poller.start()
            stack.callback(poller.join)
            stack.callback(self._stopping.set)
            self._running = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._running.close()

    def wait(self) -> None:
        """Blocks until the server stops, or a signal's handler raises."""
        # Python runs a handler only when the main thread wakes, and any thread may get the signal.
        while not self._stopping.wait(0.2):
            pass

    def _bind(self, live: LiveModel, workers: ThreadPoolExecutor) -> grpc.Server:
        server = grpc.server(workers, options=_OPTIONS)
        prediction_service_pb2_grpc.add_PredictionServiceServicer_to_server(
            PredictionService(live), server
        )
        model_service_pb2_grpc.add_ModelServiceServicer_to_server(ModelService(live), server)
        add_discovery(server)
        try:
            port = server.add_insecure_port(join_address(self._host, self._port))
        except RuntimeError:
            reason = "the port is in use, or the host is not this machine"
            raise unavailable(self._host, self._port, reason) from None
        self.target = join_address(self._host, port)
        return server

    def _poll(self, live: LiveModel) -> None:
        while not self._stopping.wait(self._poll_seconds):
            try:
                live.refresh()
            except OSError as error:
                _log.warning("Cannot look for new versions: %s", error)
