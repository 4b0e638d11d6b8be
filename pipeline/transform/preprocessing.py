"""The tf.Transform preprocessing_fn, whose graph encodes records in training and in serving.

Of                            It gives
an item's id                  its row in the catalogue
a category, a list's tokens   embedding rows
a number                      squashed; the model applies the scaler, to keep it when warm
item_key, event_key           the hash of an item's id, which tells new items apart too
catalog/item                  each item's embedding row
earlier_events                how many of its block's events each impression sees
session_start                 1 for the first event of a session
"""

from collections import defaultdict

import tensorflow as tf
import tensorflow_transform as tft

from pipeline.config import Config
from pipeline.fields import CLOCK_KEYS, record_fields
from pipeline.records import Clock
from pipeline.transform import history
from pipeline.transform.analysis import CATALOG_IDS
from pipeline.transform.schema import Records, ragged
from pipeline.transform.values import FIRST_KNOWN, NO_ITEM, UNKNOWN, split_lists, squash


def preprocessing_fn(inputs: Records, config: Config, vocabularies: dict[str, str]) -> Records:
    """`vocabularies` holds the path of each."""
    outputs = cut_histories(inputs, config)
    by_vocabulary = defaultdict[str, Records](dict)
    for field in record_fields(config):
        raw = inputs[field.key]
        if field.type == "id":
            by_vocabulary[CATALOG_IDS][field.key] = raw
        elif field.role != "input":
            continue
        elif field.type == "number":
            outputs[field.key] = ragged(squash(raw.values), raw.row_splits)
        elif field.is_embedded:
            tokens = split_lists(raw.values, field.separator) if field.separator else raw.values
            by_vocabulary[field.name][field.key] = ragged(tokens, raw.row_splits)
    for name, path in vocabularies.items():
        unknown_row = NO_ITEM if name == CATALOG_IDS else UNKNOWN
        outputs |= _rows(by_vocabulary[name], path, unknown_row)

    for name, key in (("item_key", "item"), ("event_key", "event/item")):
        if key in inputs:
            outputs[name] = ragged(history.content_keys(inputs[key].values), inputs[key].row_splits)
    items = outputs["catalog_item"]
    has_embedding = inputs["catalog_users"].values >= config.model.min_count
    embedding_rows = tf.where(has_embedding, items.values + (FIRST_KNOWN - NO_ITEM - 1), UNKNOWN)
    return outputs | {"catalog/item": ragged(embedding_rows, items.row_splits)}


def cut_histories(inputs: Records, config: Config) -> Records:
    event_time, time = inputs["event/time"], inputs["time"]
    event_block, block = history.record_of_each(event_time), history.record_of_each(time)
    clock = Clock(*(tf.gather(inputs[key].values, block) for key in CLOCK_KEYS))
    cutoff = clock.cutoff(time.values, config.data.history_delay)
    end = history.history_ends(event_block, event_time.values, block, cutoff)
    earlier = tf.cast(end, tf.int64) - tf.gather(event_time.row_splits, block)
    starts = history.session_starts(event_block, event_time.values, config.data.session_gap)
    return {
        "earlier_events": ragged(earlier, time.row_splits),
        "session_start": ragged(tf.cast(starts, tf.int64), event_time.row_splits),
    }


def _rows(fields: Records, vocabulary: str, unknown_row: int) -> Records:
    """Known values follow the unknown row. One lookup for all fields, since each holds a table."""
    texts = [field.flat_values for field in fields.values()]
    line = tft.apply_vocabulary(history.content_keys(tf.concat(texts, axis=0)), vocabulary)
    rows = line + (unknown_row + 1)  # the line of an unknown value is -1
    parts = tf.split(rows, list(map(tf.size, texts))) if len(texts) > 1 else [rows]
    return {
        key: tf.RaggedTensor.from_nested_row_splits(part, field.nested_row_splits, validate=False)
        for (key, field), part in zip(fields.items(), parts, strict=True)
    }
