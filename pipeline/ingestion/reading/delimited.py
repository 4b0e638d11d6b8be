"""CSV, TSV and their relatives."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from typing import TextIO

import polars as pl
import pyarrow as pa
import pyarrow.csv

from pipeline.errors import DataError
from pipeline.ingestion.reading.layout import MALFORMED, ROW, Layout, plain

_SEPARATORS = ",\t;|"
_MAX_TITLE_LINES = 50
_MAX_QUOTED = 2**20


def find_header(
    head: str, wanted: list[str], header: list[str] | None
) -> tuple[list[str], str, int]:
    """The column names, the separator and the number of lines before the first row.

    The header is the first line that yields the most wanted columns, and then the usual width.
    """
    lines = list(itertools.islice(io.StringIO(head, newline=""), _MAX_TITLE_LINES))
    splits = [
        (next(csv.reader([line[:100_000]], delimiter=separator), []), separator, number)
        for number, line in enumerate(lines, 1)
        for separator in _SEPARATORS
    ]
    if header:
        names, separator, number = min(splits, key=lambda s: abs(len(s[0]) - len(header)))
        is_named = list(map(plain, names)) == list(map(plain, header))
        return header, separator, number if is_named else 0
    needed = set(map(plain, wanted))
    shapes = Counter((len(names), separator) for names, separator, _ in splits if len(names) > 1)

    def fit(split: tuple[list[str], str, int]) -> tuple[int, int, bool]:
        names, separator, _ = split
        filled = sum(bool(name.strip()) for name in names) > len(names) / 2
        return len(needed & set(map(plain, names))), shapes[len(names), separator], filled

    return max(splits, key=fit)


def read_delimited(stream: TextIO, layout: Layout, size: int) -> Iterator[pl.DataFrame]:
    for _ in range(layout.header_lines):
        stream.readline()
    first_row = layout.header_lines + 1
    while text := stream.read(size) + stream.readline():
        frame, rows = _parse(_close_quotes(text, stream, layout, first_row), layout, first_row)
        first_row += rows
        yield frame


def _close_quotes(text: str, stream: TextIO, layout: Layout, first_row: int) -> str:
    """Reads on until the chunk ends outside quotes. A stray quote would swallow rows."""
    edge = re.escape(layout.separator) + r"\r\n"
    quoted = rf'"(?:[^"]*+"")*+[^"]*+"(?![^{edge}])'
    literal = rf'(?<=[^{edge}])"|"(?:[^"\r\n]*+"")*+[^"\r\n]*+"'
    closed = re.compile(rf'(?:[^"]*+(?:(?<![^{edge}]){quoted}|{literal}))*+')
    position = 0
    while (position := text.find('"', position)) >= 0:
        position = closed.match(text, position).end()  # type: ignore[union-attr]
        if (opening := text.find('"', position)) < 0:
            break
        more = stream.read(4096) + stream.readline()
        if not more or len(text) - opening > _MAX_QUOTED:
            line = first_row + text.count("\n", 0, opening)
            raise DataError(
                f"{layout.path}, line {line}: the quote at {text[opening : opening + 30]!r} is "
                "never closed. Double a quote inside a field, and quote that field."
            )
        text += more
    return text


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
    rows = pl.int_range(first_row, first_row + count, eager=True).alias(ROW)
    frame = pl.DataFrame(table).select(**positions)
    frame = frame.with_columns(rows.filter(~rows.is_in(list(malformed))))
    refused = pl.DataFrame(
        [list(malformed), list(malformed.values())],
        {ROW: pl.Int64, MALFORMED: pl.String},
        orient="col",
    ).filter(pl.col(MALFORMED).str.strip_chars(f" \t\x1a{layout.separator}") != "")
    return pl.concat([frame, refused], how="diagonal"), count
