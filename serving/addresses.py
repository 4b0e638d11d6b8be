"""Hosts and ports."""

import ipaddress
import socket

from serving.errors import AddressUnavailable

LOOPBACK = "127.0.0.1"
DEFAULT_PORT = 8500  # TensorFlow Serving's


def join_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def is_loopback(target: str) -> bool:
    host = target.rpartition(":")[0].strip("[]")
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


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
