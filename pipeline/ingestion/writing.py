"""Writes Arrow batches as gzipped TFRecords of tf.Example."""

import gzip
import struct
import uuid
from collections.abc import Iterable

import google_crc32c
import numpy as np
import polars as pl
import pyarrow as pa
from apache_beam.io.filesystems import FileSystems
from numpy.typing import ArrayLike
from tfx_bsl.coders.example_coder import RecordBatchToExamples

from pipeline.ingestion.reading.files import create


def as_lists(values: pl.Series, offsets: ArrayLike) -> pa.LargeListArray:
    """One list for each record, in the types of tf.Example."""
    if values.dtype == pl.String:
        values = values.cast(pl.Binary)
    elif values.dtype.is_integer() or values.dtype == pl.Boolean:
        values = values.cast(pl.Int64)
    array = values.rechunk().to_arrow(compat_level=pl.CompatLevel.oldest())
    return pa.LargeListArray.from_arrays(pa.array(np.asarray(offsets, np.int64)), array)


def write_records(folder: str, shard: int, batches: Iterable[pa.RecordBatch]) -> None:
    """The file appears by one rename, so a runner may retry or duplicate the work."""
    draft = FileSystems.join(folder, f".draft-{uuid.uuid4().hex}")
    with create(draft) as file, gzip.GzipFile("", "wb", 1, file, mtime=0) as stream:
        for batch in batches:
            stream.write(b"".join(map(_framed, RecordBatchToExamples(batch))))
    FileSystems.rename([draft], [FileSystems.join(folder, f"data_tfrecord-{shard:05d}.gz")])


def _framed(record: bytes) -> bytes:
    length = struct.pack("<Q", len(record))
    return b"".join((length, _checksum(length), record, _checksum(record)))


def _checksum(data: bytes) -> bytes:
    crc = google_crc32c.value(data)
    return struct.pack("<I", (((crc >> 15) | (crc << 17)) + 0xA282EAD8) & 0xFFFFFFFF)
