"""The tf.Transform preprocessing_fn: vocabularies, scalers, the history cut and sessions.

It sees training blocks and catalogue pages. Item features are analysed and encoded once for each
item, in the pages; blocks name an item by its key. A category counts the users who met it, and a
number the logged impressions that have it, so that nothing learned here depends on a label.

A multi-valued field comes out as all its tokens, with `lengths/<field>` beside it.
"""

from typing import Any

import tensorflow as tf
import tensorflow_transform as tft

from pipeline.config import Config
from pipeline.records import CLOCK_FIELDS, Clock
from pipeline.transform import history
from pipeline.transform.values import scale, split_values, squash

Records = dict[str, tf.RaggedTensor]
Weighted = dict[str, tuple[tf.RaggedTensor, tf.Tensor]]  # by field: its values and their weights
VOCABULARY = "tokens"
_AS_THEY_ARE = ("event_time", "time", "request", "by_request", "label", "clock")
_SMALLEST_DEVIATION = 1e-4


def preprocessing_fn(inputs: Records, custom_config: dict[str, Any]) -> Records:
    config = Config.model_validate(custom_config["config"])
    outputs = cut_histories(inputs, config)
    outputs |= {name: inputs[name] for name in _AS_THEY_ARE}
    for field in inputs.keys() & {"user", "item", "catalog_item", "event/item"}:
        outputs[f"key/{field}"] = _like(inputs[field], history.content_keys(inputs[field].values))
    # An item's count is already a total, so its vocabulary needs no analyser.
    counts = inputs["catalog_users"]
    is_known = tf.cast(counts.values >= config.model.min_count, tf.int64)
    outputs["catalog_known"] = _like(counts, is_known)
    numbers = _weighted_numbers(inputs)
    return outputs | _indexed(inputs, config) | (_scaled(numbers) if numbers else {})


# RaggedTensor's own methods add many checking ops, and tf.Transform's fixed cost grows with each.
def _like(field: tf.RaggedTensor, values: tf.Tensor) -> tf.RaggedTensor:
    return tf.RaggedTensor.from_row_splits(values, field.row_splits, validate=False)


def _record_of_each(field: tf.RaggedTensor) -> tf.Tensor:
    return history.lower_bound(field.row_splits, tf.range(1, field.row_splits[-1] + 1)) - 1


def cut_histories(inputs: Records, config: Config) -> Records:
    """How many of its block's events each impression sees, and where sessions start."""
    event_time, time, clock = inputs["event_time"], inputs["time"], inputs["clock"]
    event_block, block = _record_of_each(event_time), _record_of_each(time)
    clocks = tf.unstack(tf.gather(tf.reshape(clock.values, [-1, CLOCK_FIELDS]), block), axis=1)
    cutoff = Clock(*clocks).cutoff(time.values, config.data.history_delay)
    end = history.history_ends(event_block, event_time.values, block, cutoff)
    starts = history.session_starts(event_block, event_time.values, config.data.session_gap)
    earlier = tf.cast(end, tf.int64) - tf.gather(event_time.row_splits, block)
    return {
        "earlier_events": _like(time, earlier),
        "session_start": _like(event_time, tf.cast(starts, tf.int64)),
    }


def feature_of(field: str) -> str:
    """The id or feature that a record field holds."""
    return field.rpartition("/")[2]


def _owned_fields(inputs: Records) -> dict[str, str]:
    """The owner of each field that holds a feature. An event's item is found in the catalogue."""
    owners = {field: field.partition("/")[0] for field in sorted(inputs) if "/" in field}
    owners.pop("event/item", None)
    return {field: owner for field, owner in owners.items() if owner not in ("token", "users")}


def _weighted_numbers(inputs: Records) -> Weighted:
    logged, blocks = 1 - inputs["sampled"].values, tf.size(inputs["time"].row_splits) - 1
    by_block = tf.math.unsorted_segment_sum(logged, _record_of_each(inputs["time"]), blocks)
    weights = {
        "user": tf.gather(by_block, _record_of_each(inputs["user"])),
        "context": logged,
        "catalog": inputs["catalog_shown"].values,
    }
    return {
        field: (inputs[field], weights[owner])
        for field, owner in _owned_fields(inputs).items()
        if inputs[field].dtype.is_floating
    }


def _vocabulary(inputs: Records, config: Config) -> tf.Tensor:
    """One for all features, as each analyser costs seconds of Beam set-up."""
    model = config.model
    counted = [
        (name, f"token/{name}", f"users/{name}", model.min_count) for name in config.categories
    ]
    counted.append(("user", "user", "user_requests", model.min_requests))
    entries, weights = [], []
    for name, tokens, counts, needed in counted:
        common = tf.where(inputs[counts].values >= needed)[:, 0]
        entries.append(_entries(name, tf.gather(inputs[tokens].values, common)))
        weights.append(tf.cast(tf.gather(inputs[counts].values, common), tf.float32))
    return tft.vocabulary(
        tf.concat(entries, axis=0), weights=tf.concat(weights, axis=0), vocab_filename=VOCABULARY
    )


def _indexed(inputs: Records, config: Config) -> Records:
    """Gives each token's place in the vocabulary, or -1."""
    outputs, tokens, texts = {}, {}, []
    for field in ("user", *_owned_fields(inputs)):
        name, values = feature_of(field), inputs[field]
        if values.dtype.is_floating:
            continue
        if name in config.features and (separator := config.features[name].separator):
            split = split_values(values.values, separator)
            starts = history.lower_bound(split.field, tf.range(values.row_splits[-1] + 1))
            starts = tf.cast(starts, tf.int64)
            outputs[f"lengths/{field}"] = _like(values, starts[1:] - starts[:-1])
            record_starts = tf.gather(starts, values.row_splits)
            values = tf.RaggedTensor.from_row_splits(split.text, record_starts, validate=False)
        distinct, index = tf.unique(values.values)
        tokens[field] = _like(values, index)
        texts.append(_entries(name, distinct))

    vocabulary = _vocabulary(inputs, config)
    place = tft.apply_vocabulary(tf.concat(texts, axis=0), vocabulary, default_value=-1)
    parts = tf.split(place, tf.stack(list(map(tf.size, texts))), num=len(texts))
    for (field, index), places in zip(tokens.items(), parts, strict=True):
        outputs[field] = _like(index, tf.gather(places, index.values))
    return outputs


def _entries(name: str, values: tf.Tensor) -> tf.Tensor:
    """Lines of `<feature> <key> <value>`. The key tells values apart, line breaks and all."""
    readable = tf.strings.regex_replace(values, r"[\r\n]", " ")
    return tf.strings.join([name, tf.as_string(history.content_keys(values)), readable], " ")


def _scaled(fields: Weighted) -> Records:
    """Fits the scalers. Every record also carries them, for the Trainer to read."""
    sums = []
    for values, weights in fields.values():
        squashed = tf.cast(squash(values.values), tf.float64)
        present = tf.where(tf.math.is_finite(squashed))[:, 0]
        x, w = tf.gather(squashed, present), tf.cast(tf.gather(weights, present), tf.float64)
        sums.append(tf.reduce_sum(tf.stack([w, w * x, w * x * x]), axis=1))
    totals = tft.sum(tf.stack(sums, axis=1)[None], reduce_instance_dims=False)
    mean, mean_square = tf.unstack(tf.math.divide_no_nan(totals[1:], totals[0]), 2)
    deviation = tf.sqrt(tf.maximum(mean_square - mean * mean, 0))
    deviation = tf.where(deviation > _SMALLEST_DEVIATION, deviation, tf.ones_like(deviation))
    scalers = tf.unstack(tf.cast(tf.stack([mean, deviation], axis=1), tf.float32), len(fields))

    outputs = {}
    for (field, (values, _)), scaler in zip(fields.items(), scalers, strict=True):
        records = tf.size(values.row_splits, tf.int64) - 1
        outputs[field] = _like(values, scale(values.values, scaler))
        outputs[f"scaler/{feature_of(field)}"] = tf.RaggedTensor.from_row_splits(
            tf.tile(scaler, records[None]), 2 * tf.range(records + 1), validate=False
        )
    return outputs
