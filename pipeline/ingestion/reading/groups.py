"""Types many small files as one, since each pass over a table has a fixed cost."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
import polars as pl

from pipeline.config import Config
from pipeline.errors import DataError
from pipeline.ingestion.reading.formats import cleaned, read_chunks, read_head, read_raw
from pipeline.ingestion.reading.numbers import decimal_mark
from pipeline.ingestion.reading.rows import FILE, InputFile, number_columns, type_rows

_GROUP_BYTES = 2**22
Typed = tuple[pl.DataFrame, pl.DataFrame]  # good rows and bad ones


def group_files(files: list[InputFile], sizes: list[int]) -> list[list[InputFile]]:
    """Neighbours that are read alike."""
    groups: list[list[InputFile]] = []
    held, previous = 0, None
    for file, size in zip(files, sizes, strict=True):
        layout = file.layout
        reading = (file.source, file.is_served, layout.format, layout.separator, layout.columns)
        if reading != previous or held + size > _GROUP_BYTES:
            groups.append([])
            held, previous = 0, reading
        groups[-1].append(file)
        held += size
    return groups


def typed_chunks(files: list[InputFile], config: Config, size: int) -> Iterator[Typed]:
    if len(files) > 1 and (together := _typed_together(files, config, size)):
        yield together
        return
    for file in files:
        file = with_decimal_mark(file, config)
        for chunk in read_chunks(file.layout, size):
            yield type_rows(chunk, file, config)


def with_decimal_mark(file: InputFile, config: Config) -> InputFile:
    """From its own first rows, unless the config gives it."""
    columns = [name for name in number_columns(config) if name in file.layout.columns]
    if file.decimal or not columns:
        return file
    head = read_head(file.layout)
    return replace(file, decimal=decimal_mark(pl.concat(head[name] for name in columns)))


def _typed_together(files: list[InputFile], config: Config, size: int) -> Typed | None:
    """None where each file must speak for itself: in its types, its decimal mark or a fault."""
    first = files[0]
    parts = [(file.number, chunk) for file in files for chunk in read_raw(file.layout, size)]
    with suppress(DataError, pl.exceptions.SchemaError, ValueError):
        numbers = np.repeat([number for number, _ in parts], [len(chunk) for _, chunk in parts])
        rows = pl.concat((chunk for _, chunk in parts), how="diagonal", rechunk=True)
        rows = rows.with_columns(pl.Series(FILE, numbers, pl.Int32))
        marks = "[.,]" if first.layout.separator == ";" else ","
        texts = (rows[name] for name in number_columns(config) if name in rows)
        if first.decimal or not any(each.str.contains(marks).any() for each in texts):
            return type_rows(cleaned(rows, first.layout), first, config)
    return None
