"""The store in Redis or Valkey, for several replicas. Events are a set, sorted by time."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import orjson
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from serving.errors import StoreUnavailable
from serving.store.base import Bounds, Profile, Store, canonical

PASSWORD_VARIABLE = "DINFLOW_STORE_PASSWORD"
_WAIT_SECONDS = 1


class RedisStore(Store):
    def __init__(self, url: str, model: str, bounds: Bounds) -> None:
        super().__init__(model, bounds)
        self._url, self._prefix = url, f"dinflow:{model}"
        self._client: Any = redis.Redis.from_url(
            url,
            password=os.environ.get(PASSWORD_VARIABLE),
            socket_timeout=_WAIT_SECONDS,
            socket_connect_timeout=_WAIT_SECONDS,
            retry=Retry(NoBackoff(), 1),  # for a connection from before a restart
        )

    def read(self, users: Sequence[str]) -> list[Profile]:
        with self._reaching(), self._client.pipeline(transaction=False) as calls:
            for user in users:
                calls.zrange(self._name(user, "events"), 0, -1)
                calls.hgetall(self._name(user, "features"))
            replies = calls.execute()
        return [
            Profile(
                events=orjson.loads(b"[%b]" % b",".join(events)),
                features={name.decode(): orjson.loads(value) for name, value in features.items()},
            )
            for events, features in zip(replies[::2], replies[1::2], strict=True)
        ]

    def add(self, profiles: Mapping[str, Profile]) -> None:
        with self._reaching(), self._client.pipeline() as calls:
            for user, more in profiles.items():
                events, features = self._name(user, "events"), self._name(user, "features")
                if more.events:
                    calls.zadd(events, {canonical(event): event["time"] for event in more.events})
                    calls.zremrangebyrank(events, 0, -1 - self._bounds.events)
                if more.features:
                    values = {name: orjson.dumps(value) for name, value in more.features.items()}
                    calls.hset(features, mapping=values)
                for name in (events, features):
                    calls.pexpire(name, self._bounds.idle)
            calls.execute()

    def note(self, user: str, name: str, value: bytes, lasts: timedelta) -> bytes:
        with self._reaching():
            first = self._client.set(
                self._name(user, f"note:{name}"), value, px=lasts, nx=True, get=True
            )
        return first or value

    def recall(self, user: str, name: str) -> bytes | None:
        with self._reaching():
            return self._client.get(self._name(user, f"note:{name}"))

    def forget(self, users: Iterable[str]) -> None:
        keys = {self._key(user).encode() for user in users}
        with self._reaching():
            for name in self._client.scan_iter(f"{self._prefix}:*", count=5000):
                if name.split(b":")[2] in keys:
                    self._client.delete(name)

    def filled_from(self) -> str | None:
        with self._reaching():
            fingerprint = self._client.get(f"{self._prefix}:filled")
        return fingerprint and fingerprint.decode()

    def record_fill(self, fingerprint: str) -> None:
        with self._reaching():
            self._client.set(f"{self._prefix}:filled", fingerprint)

    def _name(self, user: str, part: str) -> str:
        return f"{self._prefix}:{self._key(user)}:{part}"

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except redis.RedisError as error:
            raise StoreUnavailable(
                f"The store at {self._url} failed: {str(error).rstrip('.')}. Check that it is "
                f"running, and any password in {PASSWORD_VARIABLE}."
            ) from None
