"""Loads Transform's output into memory, at some 40 bytes an impression and 25 an event."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import tensorflow as tf
import tensorflow_transform as tft

from pipeline.config import Config
from pipeline.records import CATALOG, TRAIN, VALIDATION, Clock
from pipeline.trainer.encoded_log import EncodedLog, Fields
from pipeline.trainer.encoding import Encoder, Encoding, append_rows
from pipeline.trainer.newcomers import as_newcomers
from pipeline.transform.history import Sessions, enumerate_runs
from pipeline.transform.preprocessing import VOCABULARY
from pipeline.transform.values import FIRST_KNOWN, UNKNOWN, padded

Records = dict[str, tf.RaggedTensor]
_RECORDS_AT_ONCE = 4096
_ENCODED = ("user", "catalog/", "context/", "event/")


class Split(NamedTuple):
    log: EncodedLog
    label: np.ndarray
    user: np.ndarray  # a small number for each impression's raw user
    request: np.ndarray  # tells a user's requests apart
    by_request: bool  # how same-moment GAUC is taken


@dataclass(frozen=True)
class TrainingData:
    encoding: Encoding
    catalog: Fields
    train: Split
    validation: Split

    @property
    def trained_until(self) -> int:
        return int(np.max(self.train.log.time))

    def with_scalers(self, scalers: dict[str, np.ndarray]) -> Self:
        """The same data, had Transform fitted these scalers."""

        def rescaled(fields: Fields) -> Fields:
            fields = dict(fields)
            for name in fields.keys() & scalers.keys():
                (mean, deviation), new = self.encoding.scalers[name], scalers[name]
                fields[name] = (fields[name] * deviation + mean - new[0]) / new[1]
            return fields

        def split(old: Split) -> Split:
            groups = ("item_fields", "user_fields", "context_fields")
            fields: dict[str, Any] = {group: rescaled(getattr(old.log, group)) for group in groups}
            return old._replace(log=old.log._replace(**fields))

        encoding = replace(self.encoding, scalers=scalers)
        return type(self)(
            encoding, rescaled(self.catalog), split(self.train), split(self.validation)
        )


def load_training_data(config: Config, graph_dir: str, examples_dir: str) -> TrainingData:
    """Takes the folders of Transform's two outputs."""
    output = tft.TFTransformOutput(graph_dir)
    spec = output.transformed_feature_spec()
    with tf.device("CPU"):
        vocabularies, rows = _vocabularies(output, config)
        pages, train, validation = (
            _read(f"{examples_dir}/Split-{split}/*", spec, rows)
            for split in (CATALOG, TRAIN, VALIDATION)
        )
        pages = _by_first_key(pages)
        catalog_keys = pages["key/catalog_item"].values.numpy()
        known = pages["catalog_known"].values.numpy() > 0
        item_rows = np.where(known, FIRST_KNOWN - 1 + np.cumsum(known), UNKNOWN).astype(np.int32)
        numbers = [name for name, feature in config.features.items() if feature.is_number]
        encoding = Encoding(
            vocabularies={"item": catalog_keys[known]} | vocabularies,
            scalers={name: pages[f"scaler/{name}"][0].numpy() for name in numbers},
            catalog_keys=catalog_keys,
            clock=Clock(*train["clock"][0].numpy().tolist()),
        )
        encoder = Encoder(config, encoding)
        blank = {
            name: tf.constant([float("nan") if feature.is_number else ""])
            for name, feature in config.features_of("item").items()
        }
        catalog = append_rows(
            encoder.encode(blank) | {"item": tf.constant([UNKNOWN])},
            _fields(pages, "catalog/") | {"item": tf.constant(item_rows)},
        )
        seen, held_out = (_split(config, each, encoder, catalog) for each in (train, validation))
        seen = seen._replace(log=as_newcomers(config, seen.log, seen.user))
        return TrainingData(encoding, catalog, seen, held_out)


def _vocabularies(
    output: tft.TFTransformOutput, config: Config
) -> tuple[dict[str, np.ndarray], tf.Tensor]:
    """Each feature's keys, commonest first, and the embedding row for each place plus one."""
    lines = [line.split(b" ", 2) for line in output.vocabulary_by_name(VOCABULARY)]
    lines = [line for line in lines if len(line) == 3]  # an empty vocabulary holds a placeholder
    features = np.array([line[0] for line in lines], bytes)
    every_key = np.array([int(line[1]) for line in lines], np.int64)
    keys, rows = {}, np.full(len(lines) + 1, UNKNOWN, np.int32)
    for name in ("user", *config.categories):
        places = np.flatnonzero(features == name.encode())
        keys[name] = every_key[places]
        rows[places + 1] = FIRST_KNOWN + np.arange(len(places))
    return keys, tf.constant(rows)


def _read(pattern: str, spec: dict[str, Any], rows: tf.Tensor) -> Records:
    files = sorted(tf.io.gfile.glob(pattern))
    batches = tf.data.TFRecordDataset(files, "GZIP").batch(_RECORDS_AT_ONCE)
    parts = [tf.io.parse_example(batch, spec) for batch in batches]
    records = {name: tf.concat([part.pop(name) for part in parts], axis=0) for name in spec}
    for name, field in records.items():
        if name.startswith(_ENCODED) and field.dtype.is_integer:
            records[name] = field.with_values(tf.gather(rows, field.values + 1))
    return records


def _dense(records: Records, field: str) -> tf.Tensor:
    values = records[field].values
    if (lengths := records.get(f"lengths/{field}")) is None:
        return values
    owner, place = (tf.cast(index, tf.int64) for index in enumerate_runs(lengths.values))
    return padded(values, owner, place, tf.size(lengths.values))


def _fields(records: Records, prefix: str) -> Fields:
    names = (name for name in records if name.startswith(prefix))
    return {name.removeprefix(prefix): _dense(records, name) for name in names}


def _split(config: Config, records: Records, encoder: Encoder, catalog: Fields) -> Split:
    records = _in_stable_order(records)
    event_fields = _fields(records, "event/")
    kind = {"kind": event_fields.pop("kind")} if config.data.event_kinds else {}
    if config.data.events_have_item:
        items, event_item = catalog, encoder.catalog_rows(records["key/event/item"].values)
    else:  # each event stands for an item of its own
        items = append_rows(catalog, event_fields)
        event_item = tf.range(len(catalog["item"]), len(items["item"]))
    block = tf.cast(records["time"].value_rowids(), tf.int32)
    first_event = tf.cast(records["event_time"].row_starts(), tf.int32)
    earlier = tf.cast(records["earlier_events"].values, tf.int32)
    log = EncodedLog(
        item_fields=items,
        user_fields=_fields(records, "user/") | {"user": _dense(records, "user")},
        first_event=first_event,
        event_item=event_item,
        event_time=records["event_time"].values,
        event_fields=kind,
        sessions=Sessions.from_starts(records["session_start"].values > 0),
        block=block,
        item=encoder.catalog_rows(records["key/item"].values),
        time=records["time"].values,
        history_end=tf.gather(first_event, block) + earlier,
        context_fields=_fields(records, "context/"),
    )
    user = tf.gather(tf.unique(records["key/user"].values).idx, block)
    label = records["label"].values.numpy().astype(np.int8)
    request = records["request"].values.numpy().astype(np.int32)
    return Split(log, label, user.numpy(), request, bool(records["by_request"].values[0]))


def _by_first_key(pages: Records) -> Records:
    """Embedding rows follow the catalogue, so its order must not be the one that Beam wrote."""
    keys = pages["key/catalog_item"]
    order = np.argsort(tf.gather(keys.values, keys.row_starts()))
    return {name: tf.gather(field, order) for name, field in pages.items()}


def _in_stable_order(records: Records) -> Records:
    """Sorts blocks, so that training does not depend on the order in which Beam wrote them."""
    first = records["time"].row_starts()
    keys = [tf.gather(records[name].values, first) for name in ("key/item", "request", "time")]
    order = np.lexsort([*keys, records["key/user"].values])
    unused = ("catalog", "scaler/", "key/catalog", "lengths/catalog")
    return {
        name: tf.gather(records.pop(name), order)
        for name in list(records)
        if not name.startswith(unused)
    }
