"""Tells the formats apart, and reads any of them in chunks."""

import re
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace

import polars as pl

from pipeline.config.data import Source
from pipeline.errors import DataError
from pipeline.ingestion.reading.delimited import find_header, read_delimited
from pipeline.ingestion.reading.files import folder_columns, not_text, open_text, packaging
from pipeline.ingestion.reading.json_lines import find_keys, read_json_lines
from pipeline.ingestion.reading.layout import MALFORMED, ROW, Layout
from pipeline.ingestion.reading.parquet import open_parquet, read_parquet

HEAD_SIZE = 2**18
CHUNK_SIZE = 2**24


def find_layout(
    path: str, source: Source, key: str, wanted: list[str], like: Layout | None = None
) -> Layout | None:
    """None for an empty file. The `wanted` names tell the header from a title above it.

    A file that begins as the one it is `like` needs no search for its header.
    """
    layout = _own_layout(path, source, key, wanted, like)
    return layout and replace(layout, in_folders=folder_columns(path))


def _own_layout(
    path: str, source: Source, key: str, wanted: list[str], like: Layout | None
) -> Layout | None:
    if packaging(path) == "parquet":
        with open_parquet(path) as file:
            return Layout(path, key, "parquet", file.schema_arrow.names)
    with open_text(path, source.encoding, key) as stream:
        head = stream.read(HEAD_SIZE) + stream.readline(CHUNK_SIZE)
    if like and like.header_text.endswith("\n") and head.startswith(like.header_text):
        return replace(like, path=path)
    if not head.strip():
        return None
    if "\0" in head[:4]:  # UTF-16 with no byte-order mark
        raise not_text(path, source.encoding, key)
    if re.match(r"\s*\[\s*[{\]]|\s*{\s*\n", head):
        raise DataError(f"{path} is one JSON document. Write JSON Lines: one object on each line.")
    if re.match(r"\s*(.*\n)?{", head):
        keys = find_keys(head, source.nested)
        return Layout(path, key, "json", keys, source.encoding, nested=source.nested)
    names, separator, header = find_header(head, wanted, source)
    return Layout(
        path, key, "delimited", names, source.encoding, separator, len(header), "".join(header)
    )


def read_chunks(layout: Layout, size: int = CHUNK_SIZE) -> Iterator[pl.DataFrame]:
    return (cleaned(chunk, layout) for chunk in read_raw(layout, size))


def cleaned(chunk: pl.DataFrame, layout: Layout) -> pl.DataFrame:
    """The layout's columns as trimmed text, null where empty, without blank rows."""
    texts = [name for name in layout.columns if chunk.schema[name] == pl.String]
    chunk = chunk.with_columns(pl.col(texts).str.strip_chars())
    chunk = chunk.with_columns(pl.when(pl.col(name) != "").then(pl.col(name)) for name in texts)
    if MALFORMED not in chunk:
        chunk = chunk.with_columns(pl.lit(None, pl.String).alias(MALFORMED))
    in_the_file = [ours for ours, name in layout.columns.items() if name in layout.names]
    blank = pl.all_horizontal(pl.col(*in_the_file, MALFORMED).is_null())
    return chunk.filter(~blank) if layout.format == "delimited" else chunk


def read_head(layout: Layout, size: int = HEAD_SIZE) -> pl.DataFrame:
    whole = replace(layout, span=None)
    with closing(read_chunks(whole, size)) as chunks:  # type: ignore[type-var]
        for chunk in chunks:
            if len(chunk):
                return chunk
    no_rows = pl.DataFrame(schema=dict.fromkeys([*layout.columns, MALFORMED], pl.String))
    return no_rows.with_columns(pl.Series(ROW, dtype=pl.Int64))


def read_raw(layout: Layout, size: int) -> Iterator[pl.DataFrame]:
    constants = {
        ours: pl.lit(layout.in_folders[name])
        for ours, name in layout.columns.items()
        if name in layout.in_folders and name not in layout.names
    }
    if not constants:
        return _read(layout, size)
    own = {ours: name for ours, name in layout.columns.items() if ours not in constants}
    return (chunk.with_columns(**constants) for chunk in _read(replace(layout, columns=own), size))


def _read(layout: Layout, size: int) -> Iterator[pl.DataFrame]:
    if layout.format == "parquet":
        yield from read_parquet(layout, size)
        return
    read = read_json_lines if layout.format == "json" else read_delimited
    with open_text(layout.path, layout.encoding, layout.key, layout.span) as stream:
        yield from read(stream, layout, size)
