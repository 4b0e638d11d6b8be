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


def score_split(model: LoadedModel, examples_dir: str, split: str) -> pl.DataFrame:
    """The columns user, item, time, label and score, in the order of the records."""
    return pl.concat(
        table_of(records, ["item", "user", "time", "label"]).select(
            "user", "item", "time", "label", score=score_records(model, records)["score"]
        )
        for file in split_files(examples_dir, split)
        for records in record_batches(file)
    )
