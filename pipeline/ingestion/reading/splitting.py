"""Cuts a large file into spans, which several workers can read.

Parquet is cut between row groups, and plain UTF-8 text between lines. Compressed text stays whole.
"""

import codecs
import re
from collections.abc import Iterator
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute

from pipeline.errors import DataError
from pipeline.ingestion.reading.files import open_bytes, packaging
from pipeline.ingestion.reading.layout import Layout, Span
from pipeline.ingestion.reading.parquet import open_parquet
from pipeline.ingestion.reading.rows import InputFile

_SPAN_BYTES = 2**25
_TO_THE_END = 2**62


def split_large(files: list[InputFile]) -> Iterator[list[InputFile]]:
    """A group of several files holds only small ones."""
    try:
        spans = list(_spans(files[0].layout)) if len(files) == 1 else []
    except DataError:  # reading the file will report it
        spans = []
    if len(spans) < 2:
        yield files
        return
    for span in spans:
        yield [replace(files[0], layout=replace(files[0].layout, span=span))]


def _spans(layout: Layout) -> Iterator[Span]:
    if layout.format == "parquet":
        yield from _of_row_groups(layout)
    elif not packaging(layout.path) and codecs.lookup(layout.encoding).name == "utf-8":
        yield from _of_lines(layout)


def _of_row_groups(layout: Layout) -> Iterator[Span]:
    with open_parquet(layout.path) as file:
        groups = list(map(file.metadata.row_group, range(file.metadata.num_row_groups)))
    start = rows_before = 0
    held = 0
    for end, group in enumerate(groups, 1):
        held += group.total_byte_size
        if held >= _SPAN_BYTES or end == len(groups):
            yield Span(start, end, rows_before)
            rows_before += sum(each.num_rows for each in groups[start:end])
            start, held = end, 0


def _of_lines(layout: Layout) -> Iterator[Span]:
    """From the first stretch in which a line may not be a row, the rest is one span."""
    start = rows_before = 0
    with open_bytes(layout.path) as file:
        while text := file.read(_SPAN_BYTES) + file.readline(_SPAN_BYTES):
            lines = text.count(b"\n")
            if lines <= layout.header_lines or not _has_a_row_to_a_line(text, layout):
                yield Span(start, _TO_THE_END, rows_before)
                return
            yield Span(start, start + len(text), rows_before)
            start, rows_before = start + len(text), rows_before + lines


def _has_a_row_to_a_line(text: bytes, layout: Layout) -> bool:
    if not text.endswith(b"\n") or text.count(b"\r") != text.count(b"\r\n"):
        return False
    quotes = layout.format == "delimited" and len(layout.separator.encode()) == 1
    if not (quotes and b'"' in text):
        return True
    separator = re.escape(layout.separator)
    field = rf'"(?:[^"\n]|"")*"|[^"{separator}\n][^{separator}\n]*|'
    rows = rf"\A(?:(?:{field})(?:{separator}|\r?\n))*\z"
    unmarked = pa.scalar(text.removeprefix(codecs.BOM_UTF8), pa.large_binary())
    return pyarrow.compute.match_substring_regex(unmarked, rows).as_py()
