"""The service's log: JSON Lines, in a file for each UTC day and process.

kind, user, item, time, request   of every record. A shown one has its request's time
position, version, score          of a shown one, and these:
chance                            its main objective's probability
trial, shadow_chance              the version on trial, if any, and its chance from the shadow
described                         whether the caller gave item features
feature/<name>                    as text
"""

import fcntl
import os
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import orjson

Record = dict[str, Any]


class Journal:
    def __init__(self, folder: Path) -> None:
        self._folder, self._name = folder, uuid.uuid4().hex[:8]

    def append(self, records: Iterable[Record]) -> None:
        """They are on the disk when it returns."""
        days = defaultdict(list)
        for record in records:
            day = datetime.fromtimestamp(record["time"] // 1000, UTC).date()
            days[day].append(orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE))
        for day, lines in days.items():
            try:
                with open(self._folder / f"{day}.{self._name}.jsonl", "ab") as file:
                    fcntl.flock(file, fcntl.LOCK_EX)
                    file.write(b"".join(lines))
                    file.flush()
                    os.fdatasync(file.fileno())
            except OSError:
                self._name = uuid.uuid4().hex[:8]  # so that half a line stays its file's last
                raise


def whole_lines(file: Path) -> bytes:
    text = file.read_bytes()
    return text[: text.rfind(b"\n") + 1]


@contextmanager
def locked(folder: Path, alone: bool = False) -> Iterator[None]:
    """Writers share the lock. Whoever rewrites the files holds it alone."""
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / ".lock", "a+b") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX if alone else fcntl.LOCK_SH)
        yield
