"""Reads the two files of `dinflow rank`, and spreads them over parts by user."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import polars as pl

from pipeline.config import Config
from pipeline.config.data import Source
from pipeline.errors import DataError
from pipeline.ingestion.columns import with_feature_types
from pipeline.ingestion.partitions import scatter
from pipeline.ingestion.reading.files import list_files, packaging
from pipeline.ingestion.reading.formats import find_layout
from pipeline.ingestion.reading.groups import typed_chunks
from pipeline.ingestion.reading.layout import ROW, missing_column
from pipeline.ingestion.reading.rows import FILE, InputFile, column_of
from pipeline.ingestion.reading.times import TimeFormat
from pipeline.ingestion.scratch import Scratch, Stored

_PART_BYTES, _PACKED_RATIO = 2**20, 4
_CHUNK_BYTES = 2**22


@dataclass
class Part:
    """Some users, with all of their candidates."""

    users: Stored = field(default_factory=list)
    candidates: Stored = field(default_factory=list)


def spread(config: Config, users: str, candidates: str, scratch: Scratch) -> list[Part]:
    """Candidates with no user are every part's."""
    listed = {
        "users": list_files(users, "--users"),
        "items": list_files(candidates, "--candidates"),
    }
    sizes = [
        n * (_PACKED_RATIO if packaging(p) else 1) for s in listed.values() for p, n in s.items()
    ]
    parts = [Part() for _ in range(max(1, math.ceil(sum(sizes) / _PART_BYTES)))]
    for rows in _read(config, "users", list(listed["users"])):
        for number, some in scatter(rows, len(parts)).items():
            parts[number].users += scratch.store(some)
    has_user = set()
    for rows in _read(config, "items", list(listed["items"])):
        has_user.add("user" in rows)
        if "user" in rows:
            for number, some in scatter(rows, len(parts)).items():
                parts[number].candidates += scratch.store(some)
        elif len(rows):
            stored = scratch.store(rows)
            for part in parts:
                part.candidates += stored
    if len(has_user) > 1:
        raise DataError(f"--candidates: only some files of {candidates} name the user.")
    return [part for part in parts if part.users and part.candidates]


def _read(config: Config, table: str, paths: list[str]) -> Iterator[pl.DataFrame]:
    """Each has the features that its file holds, and that a request could give with such a row."""
    option, role = ("--users", "user") if table == "users" else ("--candidates", "item")
    names = {role: config.roles[role], "user": config.roles["user"]}
    features = {
        column_of(name): feature
        for name, feature in config.features.items()
        if feature.of == "context" or (feature.of, role) == ("user", "user")
    }
    names |= {ours: f.column or ours.partition("/")[2] for ours, f in features.items()}
    for number, path in enumerate(paths):
        if not (layout := find_layout(path, Source(path=path), option, [names[role]])):
            continue
        columns = {ours: found for ours, name in names.items() if (found := layout.find(name))}
        if role not in columns:
            raise missing_column(names[role], option, [layout])
        layout = replace(layout, columns=columns)
        layout = with_feature_types(layout, {n: f for n, f in features.items() if n in columns})
        file = InputFile(table, number, layout, TimeFormat(), None)
        for rows, bad in typed_chunks([file], config, _CHUNK_BYTES):
            for _, row, reason, _ in bad.head(1).iter_rows():
                raise DataError(f"{option}: {path}, row {row}: {reason}. Mend it, or remove it.")
            yield rows.drop(FILE, ROW)
