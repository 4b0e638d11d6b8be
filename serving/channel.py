"""Opens a gRPC channel, with retries and optional TLS."""

import json
from dataclasses import dataclass
from pathlib import Path

import grpc

from serving.addresses import is_loopback

MAX_RETRIES = 4  # gRPC allows five attempts.


@dataclass(frozen=True)
class Tls:
    """Paths of PEM files. `Tls()` trusts gRPC's default roots."""

    ca: Path | None = None
    """The authority that signed the server's certificate."""
    certificate: Path | None = None
    """With `key`, the client's identity, for a server that asks for one."""
    key: Path | None = None
    server_name: str | None = None
    """The name in the server's certificate, where it is not the target's host."""

    def __post_init__(self) -> None:
        if (self.certificate is None) != (self.key is None):
            raise ValueError("a client certificate and its key go together; give both or neither")


def open_channel(target: str, retries: int, tls: Tls | None) -> grpc.Channel:
    if not 0 <= retries <= MAX_RETRIES:
        raise ValueError(f"retries must be from 0 to {MAX_RETRIES}, but is {retries}")
    options: list[tuple[str, object]] = [
        ("grpc.max_receive_message_length", -1),
        # Find a restarted server within seconds; the default backs off to two minutes.
        ("grpc.initial_reconnect_backoff_ms", 100),
        ("grpc.max_reconnect_backoff_ms", 2000),
    ]
    if retries:
        options.append(("grpc.service_config", _retry_policy(retries)))
    if is_loopback(target):
        options.append(("grpc.enable_http_proxy", 0))
    if tls is None:
        return grpc.insecure_channel(target, options)
    if tls.server_name:
        options.append(("grpc.ssl_target_name_override", tls.server_name))
    credentials = grpc.ssl_channel_credentials(*map(_read_pem, (tls.ca, tls.key, tls.certificate)))
    return grpc.secure_channel(target, credentials, options)


def _retry_policy(retries: int) -> str:
    """UNAVAILABLE is a lost connection or a full batching queue. Other failures would repeat."""
    policy = {
        "maxAttempts": retries + 1,
        "initialBackoff": "0.1s",
        "maxBackoff": "1s",
        "backoffMultiplier": 2,
        "retryableStatusCodes": ["UNAVAILABLE"],
    }
    return json.dumps({"methodConfig": [{"name": [{}], "retryPolicy": policy}]})


def _read_pem(path: Path | None) -> bytes | None:
    if path is None:
        return None
    if b"-----BEGIN " not in (content := Path(path).read_bytes()):
        raise ValueError(f"{path} is not a PEM file")
    return content
