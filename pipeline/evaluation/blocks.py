"""Reads stored blocks and catalogue pages back into tables."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import polars as pl
import pyarrow as pa
import tensorflow as tf
from tfx_bsl.coders.example_coder import ExamplesToRecordBatchDecoder

from pipeline.fields import CLOCK_KEYS
from pipeline.records import CATALOG, MAX_TIME, Clock
from pipeline.transform.datasets import untuned

_BYTES_AT_ONCE = 2**22
_OF_A_BLOCK = ("user", "by_request")
_OF_AN_EVENT = "event/"


@dataclass(frozen=True)
class Blocks:
    """The blocks of some whole users. Both tables have their records' fields, and `block`."""

    impressions: pl.DataFrame
    events: pl.DataFrame
    clock: Clock

    @property
    def by_request(self) -> bool:
        return bool(self.impressions["by_request"][0])

    def labelled_by(self, key: str) -> "Blocks":
        return replace(self, impressions=self.impressions.with_columns(label=key))

    def events_before(self, block: np.ndarray, time: np.ndarray) -> np.ndarray:
        """The row just past each block's events that are strictly earlier."""
        moments = self.events["block"].to_numpy() * MAX_TIME + self.events["event/time"].to_numpy()
        return np.searchsorted(moments, block * MAX_TIME + np.maximum(time, 0))


def split_files(examples_dir: str, split: str) -> list[str]:
    return sorted(tf.io.gfile.glob(f"{examples_dir}/Split-{split}/data_tfrecord-*"))


def read_records(file: str) -> Iterator[bytes]:
    for records in untuned(tf.data.TFRecordDataset(file, "GZIP").batch(1024)).as_numpy_iterator():
        yield from records


def split_records(examples_dir: str, split: str) -> Iterator[bytes]:
    for file in split_files(examples_dir, split):
        yield from read_records(file)


def read_blocks(file: str) -> Iterator[Blocks]:
    """A few megabytes at a time. Always cut alike, so that every reader gets the same scores."""
    records: list[bytes] = []
    size, last_user = 0, None
    for record in read_records(file):
        if size >= _BYTES_AT_ONCE:
            last_user = last_user or _user(records[-1])
            if _user(record) != last_user:
                yield _decoded(records)
                records, size, last_user = [], 0, None
        records.append(record)
        size += len(record)
    if records:
        yield _decoded(records)


def split_blocks(examples_dir: str, split: str) -> Iterator[Blocks]:
    for file in split_files(examples_dir, split):
        yield from read_blocks(file)


def read_split(examples_dir: str, split: str) -> pl.DataFrame:
    """The impressions, in the order of the records."""
    return pl.concat(blocks.impressions for blocks in split_blocks(examples_dir, split))


def read_catalog(examples_dir: str, most_pages: int | None = None) -> pl.DataFrame:
    """The pages' fields for each item, whose id is in `item`."""
    pages = list(islice(split_records(examples_dir, CATALOG), most_pages))
    fields = {name: lists for name, lists in _lists(pages).items() if name.startswith("catalog")}
    return _table(fields).rename({"catalog_item": "item"})


def _user(record: bytes) -> bytes:
    return tf.train.Example.FromString(record).features.feature["user"].bytes_list.value[0]


def _lists(records: list[bytes]) -> dict[str, pa.LargeListArray]:
    decoded = ExamplesToRecordBatchDecoder().DecodeBatch(records)
    return dict(sorted(zip(decoded.schema.names, decoded.columns, strict=True)))


def _table(fields: dict[str, pa.LargeListArray]) -> pl.DataFrame:
    values = pa.table({name: lists.flatten() for name, lists in fields.items()})
    return pl.DataFrame(values).cast({pl.Binary: pl.String})


def _decoded(records: list[bytes]) -> Blocks:
    fields = _lists(records)
    clock = Clock(*(fields.pop(key)[0][0].as_py() for key in CLOCK_KEYS))
    of_block, of_event = (
        {name: fields.pop(name) for name in list(fields) if name.startswith(prefixes)}
        for prefixes in (_OF_A_BLOCK, _OF_AN_EVENT)
    )
    block = fields["time"].value_parent_indices().to_numpy()
    impressions = _table(fields).with_columns(_table(of_block)[block], block=block)
    event_block = of_event["event/time"].value_parent_indices().to_numpy()
    return Blocks(impressions, _table(of_event).with_columns(block=event_block), clock)
