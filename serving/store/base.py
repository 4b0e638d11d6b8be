"""What every store does. A store that does not answer raises `StoreUnavailable`."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

import orjson

from serving.store.users import user_key

Event = dict[str, Any]  # `time`, and text for each field


@dataclass
class Profile:
    events: list[Event] = field(default_factory=list)  # a store gives them oldest first
    features: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Bounds:
    events: int  # the newest of each user
    idle: timedelta  # a user whose profile gains nothing for so long is dropped


class Store(ABC):
    """Threads may share one, and processes may share its data."""

    def __init__(self, model: str, bounds: Bounds) -> None:
        self._model, self._bounds = model, bounds

    @abstractmethod
    def read(self, users: Sequence[str]) -> list[Profile]:
        """An empty one for a user that it lacks."""

    @abstractmethod
    def add(self, profiles: Mapping[str, Profile]) -> None:
        """Joins the events to those that it has, and sets the features."""

    @abstractmethod
    def note(self, user: str, name: str, value: bytes, lasts: timedelta) -> bytes:
        """Keeps the first value under a name, and returns that one."""

    @abstractmethod
    def recall(self, user: str, name: str) -> bytes | None: ...

    @abstractmethod
    def forget(self, users: Iterable[str]) -> None: ...

    @abstractmethod
    def filled_from(self) -> str | None:
        """What the last whole fill recorded."""

    @abstractmethod
    def record_fill(self, fingerprint: str) -> None: ...

    def _key(self, user: str) -> str:
        return user_key(self._model, user)


def canonical(event: Event) -> bytes:
    """Equal for an event that is sent twice."""
    return orjson.dumps(event, option=orjson.OPT_SORT_KEYS)
