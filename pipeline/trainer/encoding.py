"""What turns raw values into a model's input: vocabularies, scalers and the item catalogue."""

from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from pipeline.config import Config
from pipeline.records import KEY_RANGE, Clock
from pipeline.trainer.encoded_log import Fields
from pipeline.transform.history import content_keys, lower_bound
from pipeline.transform.values import FIRST_KNOWN, UNKNOWN, padded, scale, split_values

NO_ITEM = 0  # the catalogue's row for an item that it lacks


class KeyIndex(tf.Module):
    """Finds rows by the 63-bit keys of their ids.

    Sorted arrays need no initialiser, load at once, and take any bytes as an id.
    """

    def __init__(self, keys: np.ndarray, first_row: int, missing_row: int) -> None:
        super().__init__()
        order = np.argsort(keys)
        with tf.device("CPU"):
            # The last entry stands above every key, so that a search always lands in range.
            self.keys = tf.Variable(np.append(keys[order], KEY_RANGE), False)
            self.rows = tf.Variable(np.append(order + first_row, 0).astype("int32"), False)
        self.missing_row = missing_row

    def __call__(self, keys: tf.Tensor) -> tf.Tensor:
        # Gathering from values, not variables, keeps TensorFlow from copying them on each read.
        known, rows = self.keys.value(), self.rows.value()
        place = lower_bound(known, keys)
        found = tf.equal(tf.gather(known, place), keys)
        return tf.where(found, tf.gather(rows, place), self.missing_row)


@dataclass(frozen=True)
class Encoding:
    """What Transform learned."""

    vocabularies: dict[str, np.ndarray]  # the key of each embedding row from FIRST_KNOWN on
    scalers: dict[str, np.ndarray]  # mean and deviation
    catalog_keys: np.ndarray  # the key of each catalogue row after NO_ITEM
    clock: Clock

    def table_rows(self, name: str) -> int:
        return FIRST_KNOWN + len(self.vocabularies[name])


class Encoder(tf.Module):
    """Applies an `Encoding` to raw values."""

    def __init__(self, config: Config, encoding: Encoding) -> None:
        super().__init__()
        self._separators = {name: feature.separator for name, feature in config.features.items()}
        self._scalers = {name: tuple(map(float, s)) for name, s in encoding.scalers.items()}
        self.catalog_rows = KeyIndex(encoding.catalog_keys, NO_ITEM + 1, NO_ITEM)
        self.vocabularies = {
            name: KeyIndex(keys, FIRST_KNOWN, UNKNOWN)
            for name, keys in encoding.vocabularies.items()
            if name != "item"  # the catalogue holds each item's row
        }

    def encode(self, raw: Fields) -> Fields:
        return {name: self._encode(name, values) for name, values in raw.items()}

    def _encode(self, name: str, values: tf.Tensor) -> tf.Tensor:
        if name in self._scalers:
            return scale(values, self._scalers[name])
        if separator := self._separators.get(name):
            tokens = split_values(values, separator)
            rows = self.vocabularies[name](content_keys(tokens.text))
            return padded(rows, tokens.field, tokens.place, tf.size(values))
        return self.vocabularies[name](content_keys(values))


def append_rows(fields: Fields, more: Fields) -> Fields:
    """Both sets of rows. Fields that `more` lacks, and shorter lists, are filled with zeros."""
    count = tf.shape(next(iter(more.values())))[0]
    joined = {}
    for name, values in fields.items():
        if name in more:
            joined[name] = tf.concat(same_width(values, more[name]), axis=0)
        else:
            joined[name] = tf.pad(values, [[0, count], [0, 0]][: values.shape.rank])
    return joined


def same_width(*lists: tf.Tensor) -> list[tf.Tensor]:
    """Pads multi-valued fields to one width."""
    if lists[0].shape.rank == 1:
        return list(lists)
    width = tf.reduce_max([tf.shape(values)[1] for values in lists])
    return [tf.pad(values, [[0, 0], [0, width - tf.shape(values)[1]]]) for values in lists]
