"""A job manager, task managers and Beam's job server, each a process."""

import json
import logging
import os
import shlex
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory

from pipeline.config import Config
from pipeline.errors import DinflowError
from pipeline.runners.flink.jars import jar_folder, require
from serving.addresses import LOOPBACK

log = logging.getLogger(__name__)
_START_SECONDS, _RETRIES = 180, 3
_IDLE_WORKER_SECONDS = 3  # Beam keeps a dead one as long, so a retry must wait longer
_JOB_MANAGER = "org.apache.flink.runtime.entrypoint.StandaloneSessionClusterEntrypoint"
_TASK_MANAGER = "org.apache.flink.runtime.taskexecutor.TaskManagerRunner"
_JOB_SERVER = "org.apache.beam.runners.flink.FlinkJobServerDriver"
_OPENED = ("java.lang", "java.util", "java.util.concurrent.atomic", "java.nio", "sun.nio.ch")
# What Flink's scripts make of its default sizes: 1,600 MiB for a job manager, 1,728 for the others.
_JOB_MANAGER_LIMITS = ["-Xmx1024m", "-XX:MaxMetaspaceSize=256m"]
_TASK_MANAGER_LIMITS = ["-Xmx512m", "-XX:MaxDirectMemorySize=256m", "-XX:MaxMetaspaceSize=256m"]
_TASK_MANAGER_MEMORY = {
    "framework.heap.size": "128m",
    "framework.off-heap.size": "128m",
    "task.heap.size": "384m",
    "task.off-heap.size": "0m",
    "network.min": "128m",
    "network.max": "128m",
    "managed.size": "512m",
    "jvm-metaspace.size": "256m",
    "jvm-overhead.min": "192m",
    "jvm-overhead.max": "192m",
}


@contextmanager
def on_local_flink(config: Config, task_managers: int) -> Iterator[Config]:
    """The config, with Beam on the cluster. Its own `beam.args` come last, and so prevail."""
    require("java", "Java 17")
    require("setpriv", "util-linux")
    jars, logs = jar_folder(), config.pipeline_dir / "logs" / "flink"
    log.info("Starting Flink")
    with TemporaryDirectory(prefix="dinflow-flink-") as folder, ExitStack() as running:
        beam_args = _Cluster(jars, Path(folder), logs, running).start(task_managers)
        yield config.changed({"beam.args": [*beam_args, *config.beam.args]})


class _Cluster:
    def __init__(self, jars: Path, folder: Path, logs: Path, running: ExitStack) -> None:
        self.jars, self.folder, self.logs, self.running = jars, folder, logs, running
        self.processes: dict[str, subprocess.Popen] = {}
        self.rpc_port, self.rest_port, self.job_port = _free_ports(3)

    def start(self, task_managers: int) -> list[str]:
        """Returns the Beam options that reach it."""
        self.logs.mkdir(parents=True, exist_ok=True)
        self._write_settings()
        settings = ["--configDir", str(self.folder)]
        self._java("job-manager", *_JOB_MANAGER_LIMITS, _JOB_MANAGER, *settings)
        for number in range(1, task_managers + 1):
            self._java(f"task-manager-{number}", *_TASK_MANAGER_LIMITS, _TASK_MANAGER, *settings)
        self._java(
            "job-server",
            _JOB_SERVER,
            f"--flink-master={LOOPBACK}:{self.rest_port}",
            f"--flink-conf-dir={self.folder}",
            f"--artifacts-dir={self.folder}/artifacts",
            f"--job-port={self.job_port}",
            "--artifact-port=0",
            "--expansion-port=0",
        )
        self._await(lambda: _listens(self.job_port))
        self._await(lambda: _listens(self.rest_port) and self._registered() == task_managers)
        return [
            "--runner=PortableRunner",
            f"--job_endpoint={LOOPBACK}:{self.job_port}",
            f"--parallelism={task_managers}",
            "--environment_type=PROCESS",
            f"--environment_config={json.dumps({'command': str(self._write_worker())})}",
            # Otherwise each stage gets a new worker, which imports TensorFlow again.
            f"--environment_cache_millis={1000 * _IDLE_WORKER_SECONDS}",
        ]

    def _write_settings(self) -> None:
        addresses = ("jobmanager.rpc.address", "rest.address", "taskmanager.host")
        bound = ("jobmanager.bind-host", "rest.bind-address", "taskmanager.bind-host")
        settings = {
            **dict.fromkeys((*addresses, *bound), LOOPBACK),
            "jobmanager.rpc.port": self.rpc_port,
            "rest.port": self.rest_port,
            "restart-strategy.type": "fixed-delay",
            "restart-strategy.fixed-delay.attempts": _RETRIES,
            "restart-strategy.fixed-delay.delay": f"{_IDLE_WORKER_SECONDS + 2}s",
            "classloader.resolve-order": "parent-first",  # or Beam keeps no worker between stages
            # Sorted shuffles need more buffers than the default memory has, for TFMA's branches.
            "taskmanager.network.sort-shuffle.min-parallelism": 300,
            "taskmanager.cpu.cores": 1,
            **{f"taskmanager.memory.{key}": size for key, size in _TASK_MANAGER_MEMORY.items()},
        }
        lines = (f"{key}: {value}\n" for key, value in settings.items())
        (self.folder / "config.yaml").write_text("".join(lines))

    def _write_worker(self) -> Path:
        """Beam runs one file, with no arguments of ours."""
        script, log_file = self.folder / "worker", self.logs / "workers.log"
        log_file.unlink(missing_ok=True)
        command = shlex.join([sys.executable, "-m", f"{__package__}.worker"])
        script.write_text(f'#!/bin/sh\nexec {command} "$@" >>{shlex.quote(str(log_file))} 2>&1\n')
        script.chmod(0o700)
        return script

    def _java(self, name: str, *arguments: str) -> None:
        opens = [f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in _OPENED]
        places = ["-cp", f"{self.jars}/*", f"-Djava.io.tmpdir={self.folder}"]
        command = ["java", *opens, *places, *arguments]
        with (self.logs / f"{name}.log").open("wb") as output:
            self.processes[name] = process = subprocess.Popen(
                ["setpriv", "--pdeathsig", "KILL", *command],  # ends with us, even by SIGKILL
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        self.running.callback(_kill_with_children, process)

    def _registered(self) -> int:
        connection = HTTPConnection(LOOPBACK, self.rest_port, timeout=_START_SECONDS)
        connection.request("GET", "/overview")
        with connection.getresponse() as reply:
            return json.load(reply).get("taskmanagers", 0)

    def _await(self, is_ready: Callable[[], bool]) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while not is_ready():
            for name, process in self.processes.items():
                if process.poll() is not None:
                    raise DinflowError(f"Flink's {name} ended. See {self.logs}/{name}.log.")
            if time.monotonic() > deadline:
                raise DinflowError(f"Flink did not start in {_START_SECONDS} s. See {self.logs}.")
            time.sleep(0.2)


def _kill_with_children(process: subprocess.Popen) -> None:
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def _free_ports(count: int) -> list[int]:
    with ExitStack() as held:
        listeners = [held.enter_context(socket.create_server((LOOPBACK, 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in listeners]


def _listens(port: int) -> bool:
    with socket.socket() as client:
        return client.connect_ex((LOOPBACK, port)) == 0
