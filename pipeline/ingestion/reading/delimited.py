"""CSV, TSV and their relatives."""

import csv
import io
import itertools
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import TextIO

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.csv

from pipeline.config.data import Source
from pipeline.errors import DataError
from pipeline.ingestion.reading.layout import MALFORMED, ROW, Layout, plain

_SEPARATORS = (",", "\t", ";", "|", "::")
_STAND_IN = "\x1f"  # for a separator that is more than one byte
_MAX_TITLE_LINES = 50
_MAX_FIELD = 2**20  # characters
csv.field_size_limit(max(csv.field_size_limit(), _MAX_FIELD))


def find_header(head: str, wanted: list[str], source: Source) -> tuple[list[str], str, list[str]]:
    """The column names, the separator and the lines before the first row.

    The header is the first line that yields the most wanted columns, and then the usual width.
    """
    lines = list(itertools.islice(io.StringIO(head, newline=""), _MAX_TITLE_LINES))
    splits = [
        (_fields(line[:100_000], separator), separator, lines[:number])
        for number, line in enumerate(lines, 1)
        for separator in ([source.separator] if source.separator else _SEPARATORS)
    ]
    if header := source.header:
        names, separator, above = min(splits, key=lambda s: abs(len(s[0]) - len(header)))
        is_named = list(map(plain, names)) == list(map(plain, header))
        return header, separator, above if is_named else []
    needed = set(map(plain, wanted))
    shapes = Counter((len(names), separator) for names, separator, _ in splits if len(names) > 1)

    def fit(split: tuple[list[str], str, list[str]]) -> tuple[int, int, bool]:
        names, separator, _ = split
        filled = sum(bool(name.strip()) for name in names) > len(names) / 2
        return len(needed & set(map(plain, names))), shapes[len(names), separator], filled

    return max(splits, key=fit)


def _fields(line: str, separator: str) -> list[str]:
    if len(separator) > 1:
        return line.rstrip("\r\n").split(separator)
    return next(csv.reader([line], delimiter=separator), [])


def read_delimited(stream: TextIO, layout: Layout, size: int) -> Iterator[pl.DataFrame]:
    for _ in range(layout.rows_before, layout.header_lines):
        stream.readline()
    first_row = max(layout.rows_before, layout.header_lines) + 1
    while text := stream.read(size) + stream.readline():
        if len(layout.separator.encode()) > 1:  # such files quote nothing
            text = text.replace(layout.separator, _STAND_IN)
            frame, rows = _parse(text, replace(layout, separator=_STAND_IN), first_row)
        else:
            frame, rows = _parse(_whole_rows(text, stream, layout, first_row), layout, first_row)
        first_row += rows
        yield frame


def _whole_rows(text: str, stream: TextIO, layout: Layout, first_row: int) -> str:
    """Reads on until the chunk ends outside quotes. Arrow lets a stray quote swallow rows."""
    if '"' not in text:
        return text
    lines = list(io.StringIO(text, newline=""))
    wanted = len(lines)

    def more_lines() -> Iterator[str]:
        for line in stream:
            lines.append(line)
            yield line

    source = itertools.chain(lines[:], more_lines(), [""])
    rows = csv.reader(source, delimiter=layout.separator, strict=True)
    while (start := rows.line_num) < wanted:
        try:
            next(rows)
        except csv.Error:
            if rows.line_num > start + 1:  # within one line, a quote is taken as it stands
                raise DataError(
                    f"{layout.path}, line {first_row + start}: the quote in "
                    f"{lines[start].strip()[:60]!r} is never closed. Double a quote inside a "
                    "field, and quote that field."
                ) from None
    return "".join(lines)


def _parse(text: str, layout: Layout, first_row: int) -> tuple[pl.DataFrame, int]:
    malformed: dict[int, str] = {}

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        malformed[first_row + row.number - 1] = row.text
        return "skip"

    data = text.encode()
    positions = {ours: str(layout.names.index(name)) for ours, name in layout.columns.items()}
    table = pyarrow.csv.read_csv(
        pa.BufferReader(data),
        pyarrow.csv.ReadOptions(
            column_names=list(map(str, range(len(layout.names)))),
            use_threads=False,
            block_size=len(data) + 1,
        ),
        pyarrow.csv.ParseOptions(
            delimiter=layout.separator,
            quote_char=layout.separator != _STAND_IN and '"',
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        pyarrow.csv.ConvertOptions(
            include_columns=sorted(set(positions.values())),
            column_types=dict.fromkeys(positions.values(), pa.large_string()),
            check_utf8=False,
        ),
    )
    count = table.num_rows + len(malformed)
    rows = np.arange(first_row, first_row + count)
    rows = np.delete(rows, [row - first_row for row in malformed]) if malformed else rows
    columns = {ours: table[position] for ours, position in positions.items()}
    frame = pl.DataFrame(pa.table(columns | {ROW: rows}))
    if not malformed:
        return frame, count
    refused = pl.DataFrame(
        [list(malformed), list(malformed.values())],
        {ROW: pl.Int64, MALFORMED: pl.String},
        orient="col",
    ).filter(pl.col(MALFORMED).str.strip_chars(f" \t\x1a{layout.separator}") != "")
    return pl.concat([frame, refused], how="diagonal"), count
