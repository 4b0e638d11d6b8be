"""The embedded store. A user is one row, so that a ranking costs one lookup."""

import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import timedelta
from operator import itemgetter
from pathlib import Path

import orjson

from serving.errors import StoreUnavailable
from serving.store.base import Bounds, Profile, Store, canonical

# Notes have a file of their own, so that a ranking never waits for a write to reach the disk.
_SCHEMAS = {
    "profiles": """
        PRAGMA synchronous = FULL;
        CREATE TABLE IF NOT EXISTS profiles (user TEXT UNIQUE, expires REAL, events, features);
        CREATE TABLE IF NOT EXISTS fills (id INTEGER PRIMARY KEY, fingerprint TEXT);
    """,
    "notes": """
        PRAGMA synchronous = NORMAL;
        CREATE TABLE IF NOT EXISTS notes (user, name, expires, value, UNIQUE (user, name));
    """,
}
_WAIT_SECONDS = 10  # for another writer


class SqliteStore(Store):
    def __init__(self, folder: Path, model: str, bounds: Bounds) -> None:
        super().__init__(model, bounds)
        self._folder, self._of_thread = folder, threading.local()
        self._turns = {table: threading.Lock() for table in _SCHEMAS}

    def read(self, users: Sequence[str]) -> list[Profile]:
        with self._open("profiles") as database:
            return [self._read(database, self._key(user)) for user in users]

    def add(self, profiles: Mapping[str, Profile]) -> None:
        expires = time.time() + self._bounds.idle.total_seconds()
        with self._writing("profiles", len(profiles)) as database:
            for user, more in profiles.items():
                key = self._key(user)
                known = self._read(database, key)
                events = {canonical(event): event for event in (*known.events, *more.events)}
                newest = sorted(events.values(), key=itemgetter("time"))[-self._bounds.events :]
                values = map(orjson.dumps, (newest, known.features | more.features))
                database.execute(
                    "REPLACE INTO profiles VALUES (?, ?, ?, ?)", (key, expires, *values)
                )

    def note(self, user: str, name: str, value: bytes, lasts: timedelta) -> bytes:
        row = (self._key(user), name, time.time() + lasts.total_seconds(), value)
        with self._writing("notes", 1) as database:
            is_first = database.execute(
                "INSERT OR IGNORE INTO notes VALUES (?, ?, ?, ?)", row
            ).rowcount
        return value if is_first else self.recall(user, name) or value

    def recall(self, user: str, name: str) -> bytes | None:
        query = "SELECT value FROM notes WHERE user = ? AND name = ? AND expires > ?"
        with self._open("notes") as database:
            row = database.execute(query, (self._key(user), name, time.time())).fetchone()
        return row and row[0]

    def forget(self, users: Iterable[str]) -> None:
        keys = [(self._key(user),) for user in users]
        for table in _SCHEMAS:
            with self._writing(table, 0) as database:
                database.executemany(f"DELETE FROM {table} WHERE user = ?", keys)
            with self._open(table) as database:
                is_busy, *_ = database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
            if is_busy:
                raise self._busy()

    def filled_from(self) -> str | None:
        with self._open("profiles") as database:
            row = database.execute("SELECT fingerprint FROM fills").fetchone()
        return row and row[0]

    def record_fill(self, fingerprint: str) -> None:
        with self._writing("profiles", 0) as database:
            database.execute("REPLACE INTO fills VALUES (1, ?)", (fingerprint,))

    def _read(self, database: sqlite3.Connection, key: str) -> Profile:
        query = "SELECT events, features FROM profiles WHERE user = ? AND expires > ?"
        row = database.execute(query, (key, time.time())).fetchone()
        return Profile(*map(orjson.loads, row or ()))

    @contextmanager
    def _writing(self, table: str, rows: int) -> Iterator[sqlite3.Connection]:
        """One transaction. It also drops expired rows, faster than new ones come."""
        oldest = f"SELECT rowid FROM {table} ORDER BY rowid LIMIT ?"
        with self._turn(table), self._open(table) as database, database:
            database.execute("BEGIN IMMEDIATE")
            sweep = f"DELETE FROM {table} WHERE rowid IN ({oldest}) AND expires < ?"
            database.execute(sweep, (2 * rows, time.time()))
            yield database

    @contextmanager
    def _turn(self, table: str) -> Iterator[None]:
        """Threads queue here. In SQLite they would poll, and the unlucky would wait for seconds."""
        if not self._turns[table].acquire(timeout=_WAIT_SECONDS):
            raise self._busy()
        try:
            yield
        finally:
            self._turns[table].release()

    def _busy(self) -> StoreUnavailable:
        return StoreUnavailable(f"The store in {self._folder} is busy. Try again.")

    @contextmanager
    def _open(self, name: str) -> Iterator[sqlite3.Connection]:
        connections = vars(self._of_thread)
        try:
            if name not in connections:
                self._folder.mkdir(parents=True, exist_ok=True)
                file = self._folder / f"{name}.sqlite"
                database = sqlite3.connect(file, _WAIT_SECONDS, isolation_level=None)
                database.executescript("PRAGMA journal_mode = WAL; PRAGMA secure_delete = ON;")
                database.executescript(_SCHEMAS[name])
                connections[name] = database
            yield connections[name]
        except (sqlite3.Error, OSError) as error:
            raise StoreUnavailable(f"The store in {self._folder} failed: {error}.") from None
