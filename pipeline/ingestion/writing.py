"""Writes Arrow batches as gzipped TFRecords of tf.Example."""

import uuid
from collections.abc import Iterable

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import ArrayLike
from tfx_bsl.coders.example_coder import RecordBatchToExamples


def as_lists(values: pl.Series, offsets: ArrayLike) -> pa.LargeListArray:
    """One list for each record, in the types of tf.Example."""
    if values.dtype == pl.String:
        values = values.cast(pl.Binary)
    elif values.dtype.is_integer() or values.dtype == pl.Boolean:
        values = values.cast(pl.Int64)
    array = values.rechunk().to_arrow(compat_level=pl.CompatLevel.oldest())
    return pa.LargeListArray.from_arrays(pa.array(np.asarray(offsets, np.int64)), array)


def draft_prefix(folder: str) -> str:
    return f"{folder}.draft-"


def write_records(
    folder: str, batches: Iterable[pa.RecordBatch], period: int = 0, partition: int = 0
) -> None:
    """The file appears by one rename, so a runner may retry or duplicate the work.

    Its draft lies beside the folder, since TFX reads every file that is in it.
    """
    import tensorflow as tf  # takes seconds, and `dinflow check` writes no records

    draft = draft_prefix(folder) + uuid.uuid4().hex
    tf.io.gfile.makedirs(folder)
    with tf.io.TFRecordWriter(draft, tf.io.TFRecordOptions("GZIP", compression_level=1)) as writer:
        for batch in batches:
            for record in RecordBatchToExamples(batch):
                writer.write(record)
    tf.io.gfile.rename(draft, f"{folder}/data_tfrecord-{period}-{partition:05d}.gz", overwrite=True)
