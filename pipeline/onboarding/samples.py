"""The first rows of a log or table, as text."""

import re
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from pipeline.config.data import Source
from pipeline.errors import DataError
from pipeline.ingestion.reading.files import list_files, open_text
from pipeline.ingestion.reading.formats import find_layout, read_head
from pipeline.ingestion.reading.json_lines import find_keys, find_nested
from pipeline.ingestion.reading.layout import Layout

LIST_SEPARATOR = "|"  # joins JSON and Parquet lists
_SAMPLE_SIZE = 2**23
_SAMPLE_FILES = 8


@dataclass(frozen=True)
class Sample:
    path: str  # a file, a folder or a glob
    layout: Layout  # of its first file
    rows: pl.DataFrame  # without the columns that hold nested records
    size: int  # bytes in all of its files
    options: dict[str, Any]  # what its source must say, to be read this way


def words(name: str) -> list[str]:
    """The lower-case words of a name such as `userId`, `reviewerID` or `Time Stamp`."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def take_sample(
    path: str, key: str, likely_names: list[str], header: list[str] | None = None
) -> Sample:
    sizes = list_files(path, key)
    paths = list(sizes)[:: max(1, len(sizes) // _SAMPLE_FILES)]
    options = {"header": header} if header else _nesting(paths[0], key, likely_names)
    found = [find_layout(each, Source(path=each, **options), key, likely_names) for each in paths]
    layouts = [layout for layout in found if layout]
    if not layouts:
        raise DataError(f"{key}: {paths[0]} is empty. Export it again.")
    names = [name for name in layouts[0].names if name.strip()]
    names += [name for name in layouts[0].in_folders if name not in names]
    names = [name for name in names if names.count(name) == 1]
    heads = [_head(layout, names, _SAMPLE_SIZE // len(layouts)) for layout in layouts]
    rows = pl.concat(heads, how="diagonal")
    if rows.is_empty():
        raise DataError(f"{key}: {paths[0]} has a header but no rows.")
    return Sample(path, layouts[0], rows, sum(sizes.values()), options)


def _nesting(path: str, key: str, likely_names: list[str]) -> dict[str, Any]:
    """A list of records holds the rows, if it has more of the likely names than what holds it."""
    layout = find_layout(path, Source(path=path), key, likely_names)
    if not layout or layout.format != "json":
        return {}
    with open_text(path, layout.encoding, key) as stream:
        line = stream.readline()
    likely = {"".join(words(name)) for name in likely_names}

    def likely_keys(nested: str | None) -> int:
        return len(likely & {"".join(words(name)) for name in find_keys(line, nested)})

    nested = max([None, *find_nested(line)], key=likely_keys)
    return {"nested": nested} if nested and likely_keys(None) < 3 else {}


def _head(layout: Layout, names: list[str], size: int) -> pl.DataFrame:
    def read(names: list[str], size: int) -> pl.DataFrame:
        columns = {str(n): found for n, name in enumerate(names) if (found := layout.find(name))}
        if not columns:
            return pl.DataFrame()
        lists = dict.fromkeys(columns, LIST_SEPARATOR)
        head = read_head(replace(layout, columns=columns, list_separators=lists), size)
        return pl.DataFrame({names[int(n)]: head[n] for n in columns})

    try:
        return read(names, size)
    except DataError:
        if layout.format == "delimited":
            raise
    flat = []
    for name in names:
        try:
            flat.append(read([name], size // 8))
        except DataError:
            continue
    return pl.concat(flat or [read(names, size)], how="horizontal")
