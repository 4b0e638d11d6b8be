"""Tells the formats apart, and reads any of them in chunks."""

import re
from collections.abc import Iterator
from contextlib import closing

import polars as pl

from pipeline.config.data import Source
from pipeline.errors import DataError
from pipeline.ingestion.reading.delimited import find_header, read_delimited
from pipeline.ingestion.reading.files import not_text, open_text, packaging
from pipeline.ingestion.reading.json_lines import find_keys, read_json_lines
from pipeline.ingestion.reading.layout import MALFORMED, ROW, Layout
from pipeline.ingestion.reading.parquet import open_parquet, read_parquet

HEAD_SIZE = 2**18
CHUNK_SIZE = 2**24


def find_layout(path: str, source: Source, key: str, wanted: list[str]) -> Layout | None:
    """None for an empty file. The `wanted` names tell the header from a title above it."""
    if packaging(path) == "parquet":
        with open_parquet(path) as file:
            return Layout(path, key, "parquet", file.schema_arrow.names)
    with open_text(path, source.encoding, key) as stream:
        head = stream.read(HEAD_SIZE) + stream.readline(CHUNK_SIZE)
    if not head.strip():
        return None
    if "\0" in head[:4]:  # UTF-16 with no byte-order mark
        raise not_text(path, source.encoding, key)
    if re.match(r"\s*\[\s*[{\]]|\s*{\s*\n", head):
        raise DataError(f"{path} is one JSON document. Write JSON Lines: one object on each line.")
    if re.match(r"\s*(.*\n)?{", head):
        return Layout(path, key, "json", find_keys(head), source.encoding)
    names, separator, lines = find_header(head, wanted, source.header)
    return Layout(path, key, "delimited", names, source.encoding, separator, lines)


def read_chunks(layout: Layout, size: int = CHUNK_SIZE) -> Iterator[pl.DataFrame]:
    """The layout's columns as trimmed text, null where empty, without blank rows."""
    for chunk in _read(layout, size):
        texts = [name for name in layout.columns if chunk.schema[name] == pl.String]
        chunk = chunk.with_columns(pl.col(texts).str.strip_chars())
        chunk = chunk.with_columns(pl.when(pl.col(n) != "").then(pl.col(n)) for n in texts)
        blank = pl.all_horizontal(pl.exclude(ROW).is_null())
        yield chunk.filter(~blank) if layout.format == "delimited" else chunk


def read_head(layout: Layout, size: int = HEAD_SIZE) -> pl.DataFrame:
    with closing(read_chunks(layout, size)) as chunks:  # type: ignore[type-var]
        for chunk in chunks:
            if len(chunk):
                return chunk
    return pl.DataFrame(schema=dict.fromkeys([*layout.columns, MALFORMED], pl.String))


def _read(layout: Layout, size: int) -> Iterator[pl.DataFrame]:
    if layout.format == "parquet":
        yield from read_parquet(layout, size)
        return
    read = read_json_lines if layout.format == "json" else read_delimited
    with open_text(layout.path, layout.encoding, layout.key) as stream:
        yield from read(stream, layout, size)
