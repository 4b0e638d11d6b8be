"""Reads shards through Transform's graph, in windows of a bounded size."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeVar

import numpy as np
import polars as pl
import tensorflow as tf

from pipeline.config import Config
from pipeline.fields import CLOCK_KEYS, block_fields
from pipeline.records import Clock
from pipeline.slots import NO_POSITION, slot_of
from pipeline.trainer.stream.encoded_log import EncodedLog
from pipeline.transform.datasets import untuned
from pipeline.transform.encoder import Encoder, joined
from pipeline.transform.history import content_keys
from pipeline.transform.schema import Records, feature_spec, ragged
from serving.memory import return_freed_memory

WINDOW_VALUES = 14_000_000  # encoded: about a million impressions with few features
_BLOCKS_AT_ONCE, _CHUNKS_AHEAD = 512, 4
_KEPT = ("time", "request", "clicked_after", "sampled", "events_seen", "digest")
_DIGEST_RANGE = 2**31 - 1
Item = TypeVar("Item")


class Window(NamedTuple):
    log: EncodedLog
    impressions: pl.DataFrame  # user (a hash), item (a row), labels, slot, any weight, and `_KEPT`
    by_request: bool  # how same-moment GAUC is taken
    clock: Clock

    def with_item_records(self, records: np.ndarray) -> "Window":
        with tf.device("CPU"):
            return self._replace(log=self.log._replace(item_record=tf.constant(records)))


class WindowReader:
    def __init__(self, config: Config, encoder: Encoder, size: int = WINDOW_VALUES) -> None:
        self._config, self._encoder, self._size = config, encoder, size
        blocks = tf.TensorSpec([None], tf.string)
        self._encode = tf.function(self._encoded, input_signature=[blocks], autograph=False)

    def read(self, files: list[str]) -> Iterator[Window]:
        """In the order of the files."""
        with tf.device("CPU"):
            blocks = tf.data.TFRecordDataset(files, "GZIP").batch(_BLOCKS_AT_ONCE)
            chunks = iter(untuned(blocks.map(self._encode, _CHUNKS_AHEAD)))
        held: list[Records] = []
        values = 0
        for chunk, size in chunks:
            if values >= self._size:
                yield self._window(held)
                held, values = [], 0
            held.append(chunk)
            values += int(size)
        if held:
            yield self._window(held)

    def _encoded(self, blocks: tf.Tensor) -> tuple[Records, tf.Tensor]:
        raw = tf.io.parse_example(blocks, feature_spec(block_fields(self._config)))
        encoded = self._encoder(raw)
        del encoded["shown_after"]
        seen = tf.minimum(encoded["earlier_events"].values, self._config.data.max_events)
        encoded["events_seen"] = ragged(seen, raw["time"].row_splits)
        encoded["digest"] = ragged(self._digests(raw), raw["time"].row_splits)
        encoded["user_key"] = ragged(content_keys(raw["user"].values), raw["user"].row_splits)
        return encoded, tf.add_n([tf.size(field.flat_values) for field in encoded.values()])

    def _digests(self, raw: Records) -> tf.Tensor:
        """Of each impression's row, but for its labels, and its user, whose name may not last."""
        digest = tf.constant(0, tf.int64)
        for field in block_fields(self._config):
            is_logged = field.role == "input" or field.key in ("weight", "position")
            if field.owner == "context" and is_logged:
                values = raw[field.key].values
                if values.dtype == tf.string:
                    values = content_keys(values)
                elif values.dtype == tf.float32:
                    values = tf.cast(tf.bitcast(values, tf.int32), tf.int64)
                mixed = (digest + values % _DIGEST_RANGE) % _DIGEST_RANGE
                digest = mixed * mixed % _DIGEST_RANGE
        return digest

    def _window(self, chunks: list[Records]) -> Window:
        return_freed_memory()  # each thread would otherwise keep what its last window took
        with tf.device("CPU"):
            records = joined(chunks)
            log = EncodedLog.of(records, self._encoder.catalog)
        names = ("item", *_KEPT, *(label.key for label in self._config.labels))
        impressions = {name: records[name].values.numpy() for name in names}
        if "weight" in records:
            impressions["weight"] = records["weight"].values.numpy()
        unplaced = np.full(len(impressions["item"]), NO_POSITION)
        positions = records["position"].values.numpy() if "position" in records else unplaced
        impressions["slot"] = slot_of(positions).astype(np.int32)
        impressions["user"] = records["user_key"].values.numpy()[log.block]
        by_request, *clock = (int(records[key].values[0]) for key in ("by_request", *CLOCK_KEYS))
        return Window(log, pl.DataFrame(impressions), bool(by_request), Clock(*clock))


def one_ahead(items: Iterable[Item]) -> Iterator[Item]:
    """Makes each next item in a thread, while this one is in use."""
    remaining = iter(items)
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, remaining, None)
        while (item := coming.result()) is not None:
            coming = thread.submit(next, remaining, None)
            yield item
