"""One JSON object to a line."""

import ast
import json
import re
from collections.abc import Iterator
from typing import Any, TextIO

import polars as pl

from pipeline.errors import DataError
from pipeline.ingestion.reading.layout import MALFORMED, ROW, Layout, plain


def find_keys(head: str, nested: str | None) -> list[str]:
    records = (record for line in re.split("[\r\n]", head) for record in _rows(line, nested))
    return list({key: None for record in records for key in record or {}})


def find_nested(line: str) -> list[str]:
    """The keys that hold a list of records."""
    lists = {key: value for key, value in (_record(line) or {}).items() if isinstance(value, list)}
    return [key for key, value in lists.items() if value and isinstance(value[0], dict)]


def _rows(line: str, nested: str | None) -> list[dict[str, Any] | None]:
    """Each nested record, with the keys around it. None for what is malformed."""
    record = _record(line)
    if not (record and nested):
        return [record]
    inner = record.pop(nested, None)
    if not isinstance(inner, list):
        return [None]
    return [record | each if isinstance(each, dict) else None for each in inner]


def read_json_lines(stream: TextIO, layout: Layout, size: int) -> Iterator[pl.DataFrame]:
    spellings = {
        ours: [key for key in layout.names if plain(key) == plain(name)] or [name]
        for ours, name in layout.columns.items()
    }
    first_row = layout.rows_before + 1
    while text := stream.read(size) + stream.readline():
        if "\r" in text:
            text = text.replace("\r\n", "\n").replace("\r", "\n")
        lines = pl.DataFrame({"line": pl.Series([text.removesuffix("\n")]).str.split("\n")[0]})
        lines = lines.with_columns(pl.int_range(first_row, first_row + len(lines)).alias(ROW))
        first_row += len(lines)
        lines = lines.filter(pl.col("line").str.strip_chars() != "")
        try:
            frame = _parse_at_once(text, len(lines), spellings, layout).with_columns(lines[ROW])
        except (pl.exceptions.PolarsError, ValueError):
            frame = _parse_each(lines, spellings, layout)
        yield frame


def _parse_at_once(
    text: str, count: int, spellings: dict[str, list[str]], layout: Layout
) -> pl.DataFrame:
    if layout.nested:
        raise ValueError("a line is several rows")
    schema = {key: pl.String for keys in spellings.values() for key in keys}
    frame = pl.read_ndjson(text.encode(), schema=schema)
    frame = frame.select(
        **{ours: pl.coalesce(map(frame.get_column, keys)) for ours, keys in spellings.items()}
    )
    if len(frame) != count or frame.select(pl.all_horizontal(pl.all().is_null()).any()).item():
        raise ValueError("some line is not an object")
    for values in frame.drop(layout.vectors):
        nested = values.filter(values.str.contains(r"^[\[{]")).unique()
        if values.name in layout.list_separators:
            joined = [_text(json.loads(value), values.name, layout) for value in nested]
            frame = frame.with_columns(values.replace(nested, pl.Series(joined, dtype=pl.String)))
        elif len(nested):
            raise ValueError("a list, or text that looks like one")
    return frame


def _parse_each(
    lines: pl.DataFrame, spellings: dict[str, list[str]], layout: Layout
) -> pl.DataFrame:
    """The slow way, for a chunk in which some line is not plain JSON."""
    rows = [(line, n, each) for line, n in lines.iter_rows() for each in _rows(line, layout.nested)]
    columns = {
        ours: [
            _text(next((r[k] for k in keys if k in r), None), ours, layout) if r else None
            for _, _, r in rows
        ]
        for ours, keys in spellings.items()
    }
    columns[MALFORMED] = [line if record is None else None for line, _, record in rows]
    numbers = pl.Series(ROW, [number for _, number, _ in rows], pl.Int64)
    return pl.DataFrame(columns, dict.fromkeys(columns, pl.String)).with_columns(numbers)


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
    if isinstance(value, list) and ours in layout.vectors:
        return json.dumps(value)
    if isinstance(value, list) and ours in layout.list_separators:
        parts = (_text(part, ours, layout) for part in value)
        return layout.list_separators[ours].join(part for part in parts if part)
    if isinstance(value, list | dict):
        raise DataError(
            f"{layout.path}: {layout.columns[ours]!r} holds {str(value)[:60]}, not a single value. "
            "A list can be a feature with a `separator` or `type: vector`; flatten anything else."
        )
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if value is None or value != value:
        return None
    return str(value).encode(errors="replace").decode()
