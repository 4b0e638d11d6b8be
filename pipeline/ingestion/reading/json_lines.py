"""One JSON object to a line."""

import ast
import json
import re
from collections.abc import Iterator
from typing import Any, TextIO

import polars as pl

from pipeline.errors import DataError
from pipeline.ingestion.reading.layout import MALFORMED, ROW, Layout, plain


def find_keys(head: str) -> list[str]:
    return list({key: None for line in re.split("[\r\n]", head) for key in _record(line) or {}})


def read_json_lines(stream: TextIO, layout: Layout, size: int) -> Iterator[pl.DataFrame]:
    spellings = {
        ours: [key for key in layout.names if plain(key) == plain(name)] or [name]
        for ours, name in layout.columns.items()
    }
    first_row = 1
    while text := stream.read(size) + stream.readline():
        if "\r" in text:
            text = text.replace("\r\n", "\n").replace("\r", "\n")
        lines = pl.DataFrame({"line": pl.Series([text.removesuffix("\n")]).str.split("\n")[0]})
        lines = lines.with_columns(pl.int_range(first_row, first_row + len(lines)).alias(ROW))
        first_row += len(lines)
        lines = lines.filter(pl.col("line").str.strip_chars() != "")
        try:
            frame = _parse_at_once(text, len(lines), spellings, layout)
        except (pl.exceptions.PolarsError, ValueError):
            frame = _parse_each(lines["line"], spellings, layout)
        yield frame.with_columns(lines[ROW])


def _parse_at_once(
    text: str, count: int, spellings: dict[str, list[str]], layout: Layout
) -> pl.DataFrame:
    schema = {key: pl.String for keys in spellings.values() for key in keys}
    frame = pl.read_ndjson(text.encode(), schema=schema)
    frame = frame.select(
        **{ours: pl.coalesce(map(frame.get_column, keys)) for ours, keys in spellings.items()}
    )
    if len(frame) != count or frame.select(pl.all_horizontal(pl.all().is_null()).any()).item():
        raise ValueError("some line is not an object")
    for values in frame:
        nested = values.filter(values.str.contains(r"^[\[{]")).unique()
        if values.name in layout.list_separators:
            joined = [_text(json.loads(value), values.name, layout) for value in nested]
            frame = frame.with_columns(values.replace(nested, pl.Series(joined, dtype=pl.String)))
        elif len(nested):
            raise ValueError("a list, or text that looks like one")
    return frame.with_columns(pl.lit(None, pl.String).alias(MALFORMED))


def _parse_each(lines: pl.Series, spellings: dict[str, list[str]], layout: Layout) -> pl.DataFrame:
    """The slow way, for a chunk in which some line is not plain JSON."""
    records = [_record(line) for line in lines]
    columns = {
        ours: [
            _text(next((r[k] for k in keys if k in r), None), ours, layout) if r else None
            for r in records
        ]
        for ours, keys in spellings.items()
    }
    columns[MALFORMED] = [
        line if r is None else None for line, r in zip(lines, records, strict=True)
    ]
    return pl.DataFrame(columns, dict.fromkeys(columns, pl.String))


def _record(line: str) -> dict[str, Any] | None:
    """Some public sets print Python dictionaries in place of JSON."""
    for parse in (json.loads, ast.literal_eval):
        try:
            record = parse(line.strip())
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
        return {str(key): v for key, v in record.items()} if isinstance(record, dict) else None
    return None


def _text(value: Any, ours: str, layout: Layout) -> str | None:
    if isinstance(value, list) and ours in layout.list_separators:
        parts = (_text(part, ours, layout) for part in value)
        return layout.list_separators[ours].join(part for part in parts if part)
    if isinstance(value, list | dict):
        raise DataError(
            f"{layout.path}: {layout.columns[ours]!r} holds {str(value)[:60]}, not a single value. "
            "A list can be a feature with a `separator`; flatten anything else."
        )
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if value is None or value != value:
        return None
    return str(value).encode(errors="replace").decode()
