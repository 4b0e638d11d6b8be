"""The service, and a real Valkey or Redis server, on loopback."""

import shutil
import socket
import subprocess
import time
from contextlib import contextmanager, suppress

import httpx
import pytest
import redis

from pipeline.online.hosting import Hosting, hosted


@contextmanager
def client_of(config, **options):
    with (
        hosted(config, Hosting(http_port=0, **options), config.pipeline_dir / "log") as running,
        httpx.Client(base_url=f"http://{running.http}", timeout=30) as http,
    ):
        http.target = running.grpc
        yield http


class StoreServer:
    def __init__(self, folder):
        if not (binary := shutil.which("valkey-server") or shutil.which("redis-server")):
            pytest.skip("neither valkey-server nor redis-server is on PATH")
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        self.url = f"redis://127.0.0.1:{port}/0"
        options = {"port": port, "bind": "127.0.0.1", "dir": folder, "save": ""}
        options |= {"appendonly": "yes", "appendfsync": "always"}
        self._command = [binary, *(x for k, v in options.items() for x in (f"--{k}", str(v)))]

    def __enter__(self):
        self._process = subprocess.Popen(self._command, stdout=subprocess.DEVNULL)
        while self._process.poll() is None:
            with suppress(redis.ConnectionError), redis.Redis.from_url(self.url) as client:
                client.ping()
                return self
            time.sleep(0.02)
        raise AssertionError(f"{self._command} has ended")

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()
