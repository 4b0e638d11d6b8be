"""Learns each vector feature's size from the data, which must agree on it."""

from collections.abc import Iterator

import polars as pl

from pipeline.config import Config
from pipeline.ingestion.reading.layout import ROW
from pipeline.ingestion.reading.rows import FILE, column_of
from pipeline.vectors import MAX_VECTOR_SIZE, vector_sizes

Sizes = dict[str, dict[int, list[tuple[int, int]]]]  # by feature and size: some files and rows


def find_sizes(rows: pl.DataFrame, config: Config) -> Sizes:
    found: Sizes = {}
    for name in (name for name in config.vectors if column_of(name) in rows):
        sized = rows.select(FILE, ROW, size=vector_sizes(rows[column_of(name)]))
        firsts = sized.filter(pl.col("size") > 0).unique("size", keep="first")
        found[name] = {size: [(file, row)] for file, row, size in firsts.iter_rows()}
    return found


def size_problems(sizes: Sizes, config: Config, paths: list[str]) -> Iterator[str]:
    for name in config.vectors:
        firsts = sorted((min(places), size) for size, places in sizes.get(name, {}).items())
        found = [f"{size:,} values in {paths[file]}, row {row}" for (file, row), size in firsts]
        if not found:
            yield f"features.{name} holds no vector. Check its column, or remove it."
        elif len(found) > 1:
            yield f"features.{name} has {found[0]}, and {found[1]}. Give all vectors one size."
        elif firsts[0][1] > MAX_VECTOR_SIZE:
            yield f"features.{name} has {found[0]}; the limit is {MAX_VECTOR_SIZE:,}. Shorten it."
