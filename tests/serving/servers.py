"""Starts each kind of server on a base path, and changes the versions under it."""

import os
import shutil
import subprocess
import time
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import grpc
import pytest
import tensorflow as tf
from tensorflow_serving.apis.get_model_status_pb2 import GetModelStatusRequest, ModelVersionStatus
from tensorflow_serving.apis.model_service_pb2_grpc import ModelServiceStub

from serving.channel import open_channel
from serving.model_server import BINARY, ModelServer
from serving.server import EmbeddedServer

NAME = "shop"
KINDS = ["embedded", "binary", "docker"]


@contextmanager
def running(kind, base):
    """Yields the target of a server that has loaded the highest version."""
    if kind == "embedded":
        with EmbeddedServer(NAME, base, poll_seconds=0.02) as server:
            yield server.target
    elif kind == "binary":
        if not shutil.which(BINARY):
            pytest.skip(f"{BINARY} is not on PATH")
        with ModelServer(NAME, base, log=base / "server.log") as server:
            yield server.target
    else:
        if not _docker_works():
            pytest.skip("no Docker engine is running")
        with _container(base) as target:
            yield target


@cache
def _docker_works():
    engine = "DOCKER_HOST" in os.environ or Path("/var/run/docker.sock").exists()
    if not (engine and shutil.which("docker")):
        return False
    return subprocess.run(["docker", "info"], capture_output=True, timeout=30).returncode == 0


@contextmanager
def _container(base):
    def docker(*arguments):
        return subprocess.check_output(["docker", *arguments], text=True, timeout=600).strip()

    image = "2.16.1" if tf.__version__.startswith("2.16.") else "2.21.0"
    container = docker(
        *["run", "--detach", "--publish=127.0.0.1::8500", f"--env=MODEL_NAME={NAME}"],
        *[f"--volume={base}:/models/{NAME}:ro", f"tensorflow/serving:{image}"],
        "--max_num_load_retries=0",
    )
    try:
        target = docker("port", container, "8500")
        with open_channel(target, 0, None) as channel:
            grpc.channel_ready_future(channel).result(timeout=60)
        yield target
    finally:
        docker("rm", "--force", container)


def push(model, base, version):
    shutil.copytree(model, base / "incoming")
    (base / "incoming").rename(base / str(version))


def push_broken(model, base, version):
    """Its graph loads, but its variables are cut short."""
    shutil.copytree(model, base / "incoming")
    os.truncate(next((base / "incoming/variables").glob("*.data-*")), 2)
    (base / "incoming").rename(base / str(version))


def withdraw(base, version):
    (base / str(version)).rename(base / f"rolled-back-{version}")


def await_state(target, version, state, seconds=60):
    """The version's status, once it is in `state`."""
    request = GetModelStatusRequest(model_spec={"name": NAME, "version": {"value": version}})
    deadline = time.monotonic() + seconds
    with open_channel(target, 0, None) as channel:
        while time.monotonic() < deadline:
            with suppress(grpc.RpcError):
                reply = ModelServiceStub(channel).GetModelStatus(request, timeout=5)
                if reply.model_version_status[0].state == ModelVersionStatus.State.Value(state):
                    return reply.model_version_status[0]
            time.sleep(0.02)
    raise AssertionError(f"version {version} did not become {state} within {seconds} s")
