"""Scores raw blocks through an exported model, for the Evaluator, `score` and `compare`."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl
import pyarrow as pa
import tensorflow as tf
from tfx_bsl.coders.example_coder import ExamplesToRecordBatchDecoder

from serving.saved_model import LoadedModel

_BYTES_AT_ONCE = 100_000  # some 2,000 impressions


def split_files(examples_dir: str, split: str) -> list[str]:
    return sorted(tf.io.gfile.glob(f"{examples_dir}/Split-{split}/*"))


def record_batches(file: str) -> Iterator[list[bytes]]:
    """Always cut alike, so that every reader gets the same scores to the last bit."""
    batch, size = [], 0
    for records in tf.data.TFRecordDataset(file, "GZIP").batch(1024).as_numpy_iterator():
        for record in records:
            batch.append(record)
            size += len(record)
            if size >= _BYTES_AT_ONCE:
                yield batch
                batch, size = [], 0
    if batch:
        yield batch


def table_of(records: list[bytes], fields: Sequence[str]) -> pl.DataFrame:
    """One row for each value of the first field. A field with one value to a record is repeated."""
    decoded = ExamplesToRecordBatchDecoder().DecodeBatch(records)
    lists = {name: decoded.column(decoded.schema.get_field_index(name)) for name in fields}
    record = lists[fields[0]].value_parent_indices()
    columns = {
        name: values.flatten().take(record) if name.startswith("user") else values.flatten()
        for name, values in lists.items()
    }
    return pl.DataFrame(pa.table(columns)).cast({pl.Binary: pl.String})


def score_records(model: LoadedModel, records: list[bytes]) -> dict[str, np.ndarray]:
    return model.run("score_blocks", {"records": np.array(records, object)})


def split_batches(examples_dir: str, split: str) -> Iterator[list[bytes]]:
    for file in split_files(examples_dir, split):
        yield from record_batches(file)


def read_split(examples_dir: str, split: str) -> pl.DataFrame:
    """The columns user, item, time and label, in the order of the records."""
    fields = ["item", "user", "time", "label"]
    table = pl.concat(table_of(batch, fields) for batch in split_batches(examples_dir, split))
    return table.select("user", "item", "time", "label")


def score_split(model: LoadedModel, examples_dir: str, split: str) -> pl.DataFrame:
    scores = [score_records(model, batch)["score"] for batch in split_batches(examples_dir, split)]
    return read_split(examples_dir, split).with_columns(score=np.concatenate(scores))
