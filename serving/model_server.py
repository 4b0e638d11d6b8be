"""Runs `tensorflow_model_server` as a child process.

It has no flag for a host: its TCP port is open on every interface. So for any host but 0.0.0.0
it listens on a private Unix socket, and a relay listens on the host that was asked for.
"""

import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from serving.addresses import LOOPBACK, join_address, listen
from serving.errors import ServingError
from serving.relay import relay

BINARY = "tensorflow_model_server"
_EVERY_INTERFACE = "0.0.0.0"
_GRACE_SECONDS = 5


class ModelServer:
    """The real server, for as long as its `with` block lasts. Its output is appended to `log`."""

    target: str
    """`host:port`, with the port that the system chose if 0 was asked for."""

    def __init__(
        self, name: str, base_path: str | Path, host: str = LOOPBACK, port: int = 0, *, log: Path
    ) -> None:
        self._name, self._base_path = name, Path(base_path).absolute()
        self._host, self._port = host, port
        self._log = log

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            listener = stack.enter_context(listen(self._host, self._port))
            port = listener.getsockname()[1]
            self.target = join_address(self._host, port)
            direct = self._host == _EVERY_INTERFACE
            if direct:
                listener.close()
            unix_path = f"{stack.enter_context(tempfile.TemporaryDirectory())}/grpc"
            self._start(port if direct else 0, unix_path)
            stack.callback(self._stop)
            self._await_socket(unix_path)
            if not direct:
                stack.enter_context(relay(listener, unix_path))
            self._running = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._running.close()

    def wait(self) -> None:
        """Blocks until a signal's handler raises. The server ending by itself is an error."""
        while True:
            self._check_alive()
            time.sleep(0.2)

    def _start(self, port: int, unix_path: str) -> None:
        command = [
            BINARY,
            f"--model_name={self._name}",
            f"--model_base_path={self._base_path}",
            f"--port={port}",
            f"--grpc_socket_path={unix_path}",
            "--grpc_channel_arguments=grpc.so_reuseport=0",
            # A push is one rename, so waiting a minute will not mend a version that fails.
            "--max_num_load_retries=0",
        ]
        self._log.parent.mkdir(parents=True, exist_ok=True)
        with self._log.open("ab") as log:
            self._process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def _await_socket(self, unix_path: str) -> None:
        """The server starts to listen once its model is loaded."""
        while True:
            self._check_alive()
            with socket.socket(socket.AF_UNIX) as probe:
                if probe.connect_ex(unix_path) == 0:
                    return
            time.sleep(0.05)

    def _check_alive(self) -> None:
        if (status := self._process.poll()) is not None:
            raise ServingError(f"{BINARY} ended with status {status}. Its output is in {self._log}")

    def _stop(self) -> None:
        self._process.terminate()
        try:
            self._process.wait(_GRACE_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
