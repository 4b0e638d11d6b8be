"""Tables pass between stages as files, so that none has to fit in a Beam element."""

import uuid
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl
from apache_beam.io.filesystems import FileSystems

from pipeline.frames import pack, unpack
from pipeline.ingestion.reading.files import create, delete_matching, open_bytes

Stored = list[str]  # the files of one table
_PARTS_AT_ONCE = 16
_WHOLE = ".whole"


class Section(NamedTuple):
    """One table in a file of several."""

    path: str
    start: int
    size: int

    def load(self) -> pl.DataFrame:
        with open_bytes(self.path) as file:
            file.seek(self.start)
            return unpack(file.read(self.size))


@dataclass(frozen=True)
class Scratch:
    folder: str

    def store(self, table: pl.DataFrame) -> Stored:
        """Under a new name, so that the file of a failed attempt is never read."""
        return [self.store_together({0: table})[0].path]

    def store_together(self, tables: dict[int, pl.DataFrame]) -> dict[int, Section]:
        """In one file, or their number would grow with the square of the log."""
        path = FileSystems.join(self.folder, f"scratch-{uuid.uuid4().hex}")
        sections, start = {}, 0
        with create(path) as file:
            for number, packed in zip(tables, map(pack, tables.values()), strict=True):
                file.write(packed)
                sections[number] = Section(path, start, len(packed))
                start += len(packed)
        return sections

    def publish(self, table: pl.DataFrame) -> None:
        """For a reader that is not told the name. A retry can publish a table twice."""
        [path] = self.store(table)
        FileSystems.rename([path], [path + _WHOLE])

    def published(self) -> Stored:
        [match] = FileSystems.match([FileSystems.join(self.folder, f"scratch-*{_WHOLE}")])
        return sorted(file.path for file in match.metadata_list)

    def clear(self) -> None:
        """Also of what a killed run has left."""
        delete_matching([FileSystems.join(self.folder, "scratch-*")])


def load(
    stored: Stored, shrink: Callable[[pl.DataFrame], pl.DataFrame] = lambda table: table
) -> pl.DataFrame:
    """`shrink` is applied after every few parts, so they need not all fit in memory."""
    held: list[pl.DataFrame] = []
    for start in range(0, len(stored), _PARTS_AT_ONCE):
        held += map(_read, stored[start : start + _PARTS_AT_ONCE])
        held = [shrink(pl.concat(held, how="diagonal"))]
    return held[0]


def load_sums(stored: Stored, *keys: str) -> pl.DataFrame:
    return load(stored, lambda table: table.group_by(keys).sum()).sort(keys)


def counted(values: pl.Series) -> pl.DataFrame:
    """The columns `key` and `count`, for `load_sums`."""
    return values.alias("key").value_counts().cast({"count": pl.Int64})


def _read(path: str) -> pl.DataFrame:
    with open_bytes(path) as file:
        return unpack(file.read())
