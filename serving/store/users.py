"""How users are named where their ids are not kept."""

import hashlib
from pathlib import Path


def user_key(model: str, user: str) -> str:
    return hashlib.sha256(f"{model}\n{user}".encode()).hexdigest()[:32]


def read_forgotten(file: Path) -> frozenset[str]:
    """The keys of the users who were forgotten."""
    try:
        return frozenset(file.read_text("ascii").split())
    except FileNotFoundError:
        return frozenset()


class Forgotten:
    """Follows that file, which only grows."""

    def __init__(self, model: str, file: Path) -> None:
        self._model, self._file = model, file
        self._read: tuple[int, frozenset[str]] = (0, frozenset())  # its size then, and its keys

    def __contains__(self, user: str) -> bool:
        size = self._file.stat().st_size if self._file.exists() else 0
        if size != self._read[0]:
            self._read = size, read_forgotten(self._file)
        return user_key(self._model, user) in self._read[1]
