"""Real servers on the loopback interface, for the long checks."""

import getpass
import socket
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def _running(command: list[str], log: Path, ready):
    with (
        log.open("wb") as output,
        subprocess.Popen(command, stdout=output, stderr=output) as server,
    ):
        try:
            deadline = time.monotonic() + 120
            while not ready():
                assert server.poll() is None, log.read_text()
                assert time.monotonic() < deadline, log.read_text()
                time.sleep(0.3)
            yield
        finally:
            server.kill()


def _listens(port: int) -> bool:
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def mariadb(folder: Path, password: str):
    """Yields the port. The account has the rights that the official image gives it."""
    folder.mkdir()
    port, setup = free_port(), folder / "setup.sql"
    setup.write_text(
        "CREATE DATABASE dinflow;\n"
        f"CREATE USER dinflow@'127.0.0.1' IDENTIFIED BY '{password}';\n"
        "GRANT ALL ON dinflow.* TO dinflow@'127.0.0.1';\n"
    )
    common = ["--no-defaults", f"--datadir={folder}/data", f"--user={getpass.getuser()}"]
    subprocess.run(["mariadb-install-db", *common], check=True, capture_output=True)
    command = ["mariadbd", *common, "--bind-address=127.0.0.1", f"--port={port}"]
    command += ["--skip-name-resolve", f"--socket={folder}/socket", f"--init-file={setup}"]
    command += ["--character-set-server=utf8mb4"]
    log = folder / "log"
    with _running(command, log, lambda: "ready for connections" in log.read_text()):
        yield port


@contextmanager
def mysql(folder: Path, password: str, plugin: str):
    """Yields the port of a MySQL 8.4, whose account logs in by that plugin."""
    folder.mkdir()
    port, setup = free_port(), folder / "setup.sql"
    setup.write_text(
        "CREATE DATABASE dinflow;\n"
        f"CREATE USER dinflow@'127.0.0.1' IDENTIFIED WITH {plugin} BY '{password}';\n"
        "GRANT ALL ON dinflow.* TO dinflow@'127.0.0.1';\n"
    )
    common = ["mysqld", "--no-defaults", f"--datadir={folder}/data", f"--user={getpass.getuser()}"]
    subprocess.run([*common, "--initialize-insecure"], check=True, capture_output=True)
    command = [*common, "--bind-address=127.0.0.1", f"--port={port}", "--mysqlx=OFF"]
    command += ["--skip-name-resolve", f"--socket={folder}/socket", f"--init-file={setup}"]
    command += ["--mysql-native-password=ON"] * (plugin == "mysql_native_password")
    log = folder / "log"
    with _running(command, log, lambda: "ready for connections" in log.read_text()):
        yield port


@contextmanager
def kube_apiserver(folder: Path):
    """Yields a kubectl command for a control plane with no nodes, so nothing is ever started."""
    key, tokens = folder / "accounts.key", folder / "tokens.csv"
    key.write_bytes(
        rsa.generate_private_key(65537, 2048).private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.TraditionalOpenSSL,
            serialization.NoEncryption(),
        )
    )
    tokens.write_text("test,test,test,system:masters\n")
    (folder / "kubeconfig").touch()
    store, peer, port = free_port(), free_port(), free_port()
    etcd = [
        "etcd",
        f"--data-dir={folder}/etcd",
        f"--listen-client-urls=http://127.0.0.1:{store}",
        f"--advertise-client-urls=http://127.0.0.1:{store}",
        f"--listen-peer-urls=http://127.0.0.1:{peer}",
    ]
    apiserver = [
        "kube-apiserver",
        f"--etcd-servers=http://127.0.0.1:{store}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        f"--secure-port={port}",
        f"--cert-dir={folder}",
        f"--token-auth-file={tokens}",
        "--service-cluster-ip-range=10.0.0.0/24",
        "--service-account-issuer=test",
        f"--service-account-key-file={key}",
        f"--service-account-signing-key-file={key}",
    ]
    kubectl = [
        "kubectl",
        f"--kubeconfig={folder}/kubeconfig",
        f"--cache-dir={folder}/cache",
        f"--server=https://127.0.0.1:{port}",
        f"--certificate-authority={folder}/apiserver.crt",
        "--token=test",
    ]

    def ready() -> bool:
        return not subprocess.run(
            [*kubectl, "get", "--raw=/readyz"], capture_output=True
        ).returncode

    with (
        _running(etcd, folder / "etcd.log", lambda: _listens(store)),
        _running(apiserver, folder / "apiserver.log", ready),
    ):
        yield kubectl
