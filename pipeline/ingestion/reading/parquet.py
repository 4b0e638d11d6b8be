"""Parquet. Values become the text that a CSV export would hold; times and vectors stay typed."""

from collections.abc import Iterator
from contextlib import contextmanager

import polars as pl
import pyarrow as pa
import pyarrow.parquet

from pipeline.errors import DataError
from pipeline.ingestion.reading.files import open_bytes
from pipeline.ingestion.reading.layout import ROW, Layout
from pipeline.ingestion.reading.rows import ID_ROLES

_BYTES_PER_ROW = 40


@contextmanager
def open_parquet(path: str) -> Iterator[pyarrow.parquet.ParquetFile]:
    with open_bytes(path) as file:
        try:
            yield pyarrow.parquet.ParquetFile(file)
        except (pa.ArrowException, OSError) as error:
            raise DataError(
                f"{path} is a truncated or damaged Parquet file ({error}). Export it again."
            ) from None


def read_parquet(layout: Layout, size: int) -> Iterator[pl.DataFrame]:
    first_row = layout.rows_before + 1
    groups = layout.span and range(layout.span.start, layout.span.end)
    names = sorted(set(layout.columns.values()))
    with open_parquet(layout.path) as file:
        batch_size = max(1, size // _bytes_per_row(file, names))
        for batch in file.iter_batches(batch_size, groups, names, use_threads=False):
            frame = pl.DataFrame(pa.Table.from_batches([batch]))
            yield pl.DataFrame(
                {ours: _column(frame[name], ours, layout) for ours, name in layout.columns.items()}
            ).with_columns(pl.int_range(first_row, first_row + len(frame)).alias(ROW))
            first_row += len(frame)


def _bytes_per_row(file: pyarrow.parquet.ParquetFile, names: list[str]) -> int:
    """Roughly, and mostly for the sake of long lists."""
    if not file.metadata.num_row_groups:
        return _BYTES_PER_ROW
    group = file.metadata.row_group(0)
    columns = map(group.column, range(group.num_columns))
    values = sum(c.num_values for c in columns if c.path_in_schema.partition(".")[0] in names)
    return max(_BYTES_PER_ROW, 4 * values // max(group.num_rows, 1))


def _column(values: pl.Series, ours: str, layout: Layout) -> pl.Series:
    if ours == "time" and values.dtype in (pl.Datetime, pl.Date):
        return values
    if ours in ID_ROLES and values.dtype.is_float():
        exact = 2**24 if values.dtype == pl.Float32 else 2**53
        if (values.fill_nan(None).abs() > exact).any():
            raise DataError(
                f"{layout.path}: the ids in {values.name!r} are floats, and have lost digits. "
                "Export them as text or integers."
            )
    try:
        if values.dtype == pl.Array:
            values = values.arr.to_list()
        if values.dtype == pl.List and ours in layout.vectors:
            return values.cast(pl.List(pl.Float32))
        if values.dtype == pl.List and ours in layout.list_separators:
            while values.dtype.inner == pl.List:  # type: ignore[attr-defined]
                values = values.list.eval(pl.element().explode())
            return values.cast(pl.List(pl.String)).list.join(layout.list_separators[ours])
        if values.dtype.is_float():
            return values.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
        if values.dtype.is_decimal():
            return values.cast(pl.String).str.replace(r"\.0+$|(\.\d*?[1-9])0+$", "$1")
        if not values.dtype.is_nested():
            return values.cast(pl.String)
    except pl.exceptions.PolarsError:
        pass
    raise DataError(
        f"{layout.path}: {values.name!r} holds {values.dtype}, not text or numbers. "
        "A list can be a feature with a `separator` or `type: vector`; convert anything else."
    )
