"""Hosts and ports."""

import ipaddress
import os
import socket

from serving.errors import AddressUnavailable

LOOPBACK = "127.0.0.1"
DEFAULT_PORT = 8500  # TensorFlow Serving's
TOKEN_VARIABLE = "DINFLOW_TOKEN"


def join_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def is_loopback(target: str) -> bool:
    host = target.rpartition(":")[0].strip("[]")
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def is_target(target: str) -> bool:
    """Whether gRPC can be pointed at it."""
    host, _, port = target.rpartition(":")
    is_web = host.startswith(("http://", "https://"))
    return target.startswith("unix:") or bool(host and port.isdecimal() and not is_web)


def token_for(host: str) -> str | None:
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    if not token and not is_loopback(join_address(host, 0)):
        raise AddressUnavailable(
            f"HTTP on {host} needs a token, since it takes events and reads users' histories. "
            f"Set {TOKEN_VARIABLE}, and have callers send it as `Authorization: Bearer`."
        )
    return token or None


def listen(host: str, port: int) -> socket.socket:
    """A listening socket that shares its port with no other."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except OSError as error:
        reason = (error.strerror or str(error)).partition(" (while")[0]
        raise unavailable(host, port, reason) from None


def unavailable(host: str, port: int, reason: str) -> AddressUnavailable:
    return AddressUnavailable(
        f"Cannot listen on {join_address(host, port)}: {reason}. Choose another port or host."
    )
