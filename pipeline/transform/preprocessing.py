"""The tf.Transform preprocessing_fn: vocabularies, scalers, the history cut and sessions.

It sees training blocks and catalogue pages. Item features are analysed and encoded once for each
item, in the pages; blocks name an item by its key. Every value is weighted by the impressions or
counted events that it stands for, so no count depends on the size of blocks.

A multi-valued field comes out as its tokens' embedding rows, with `lengths/<field>` beside it.
"""

from typing import Any

import tensorflow as tf
import tensorflow_transform as tft

from pipeline.config import Config
from pipeline.records import Clock
from pipeline.transform import history
from pipeline.transform.values import FIRST_KNOWN, scale, split_values, squash

Records = dict[str, tf.RaggedTensor]
Weighted = dict[str, tuple[tf.RaggedTensor, tf.Tensor]]  # by field: its values and their weights
_SMALLEST_DEVIATION = 1e-4


def preprocessing_fn(inputs: Records, custom_config: dict[str, Any]) -> Records:
    config = Config.model_validate(custom_config["config"])
    outputs = _histories(inputs, config)
    outputs |= {name: inputs[name] for name in ("event_time", "time", "label", "clock")}
    for field in inputs.keys() & {"user", "item", "catalog_item", "event/item"}:
        outputs[f"key/{field}"] = _like(inputs[field], history.content_keys(inputs[field].values))
    for name, uses in _uses(inputs).items():
        feature = config.features.get(name)
        if feature and feature.is_number:
            outputs |= _scaled(name, uses)
        else:
            outputs |= _indexed(name, uses, feature and feature.separator, config.model.min_count)
    return outputs


# RaggedTensor's own methods add many checking ops, and tf.Transform's fixed cost grows with each.
def _like(field: tf.RaggedTensor, values: tf.Tensor) -> tf.RaggedTensor:
    return tf.RaggedTensor.from_row_splits(values, field.row_splits, validate=False)


def _record_of_each(field: tf.RaggedTensor) -> tf.Tensor:
    return history.lower_bound(field.row_splits, tf.range(1, field.row_splits[-1] + 1)) - 1


def _histories(inputs: Records, config: Config) -> Records:
    """How many of its block's events each impression sees, and where sessions start."""
    event_time, time, clock = inputs["event_time"], inputs["time"], inputs["clock"]
    event_block, block = _record_of_each(event_time), _record_of_each(time)
    step, phase = (tf.gather(clock.values, tf.gather(clock.row_splits, block) + i) for i in (0, 1))
    cutoff = Clock(step, phase).cutoff(time.values, config.data.history_delay)
    end = history.history_ends(event_block, event_time.values, block, cutoff)
    starts = history.session_starts(event_block, event_time.values, config.data.session_gap)
    earlier = tf.cast(end, tf.int64) - tf.gather(event_time.row_splits, block)
    return {
        "earlier_events": _like(time, earlier),
        "session_start": _like(event_time, tf.cast(starts, tf.int64)),
    }


def _uses(inputs: Records) -> dict[str, Weighted]:
    """For each id and feature, the record fields that hold it."""
    impressions = inputs["time"]
    weights = {
        "user": tf.gather(impressions.row_lengths(), _record_of_each(inputs["user"])),
        "context": tf.ones_like(impressions.values),
        "catalog": inputs["catalog_count"].values,
        "event": inputs["event_counted"].values,
    }
    uses: dict[str, Weighted] = {
        "item": {"catalog_item": (inputs["catalog_item"], weights["catalog"])},
        "user": {"user": (inputs["user"], weights["user"])},
    }
    for field in sorted(inputs):
        owner, _, name = field.partition("/")
        if name and name != "item":
            uses.setdefault(name, {})[field] = (inputs[field], weights[owner])
    return uses


def _indexed(name: str, uses: Weighted, separator: str | None, min_count: int) -> Records:
    """Builds one vocabulary, and gives each field's embedding rows."""
    outputs, tokens, counts = {}, {}, []
    for field, (values, weights) in uses.items():
        tokens[field] = values
        if separator:
            split = split_values(values.values, separator)
            weights = tf.gather(weights, split.field)
            starts = history.lower_bound(split.field, tf.range(values.row_splits[-1] + 1))
            starts = tf.cast(starts, tf.int64)
            outputs[f"lengths/{field}"] = _like(values, starts[1:] - starts[:-1])
            record_starts = tf.gather(starts, values.row_splits)
            tokens[field] = tf.RaggedTensor.from_row_splits(split.text, record_starts, validate=False)
        counts.append(weights)

    text, count = tf.concat([t.values for t in tokens.values()], 0), tf.concat(counts, 0)
    # An item's count is already its total, so the rare ones need not reach Beam at all.
    counted = tf.where(count >= (min_count if name == "item" else 1))[:, 0]
    vocabulary = tft.vocabulary(
        tf.gather(text, counted),
        weights=tf.cast(tf.gather(count, counted), tf.float32),
        frequency_threshold=min_count,
        vocab_filename=name,
        file_format="tfrecord_gzip",  # the text format drops ids that hold a line break
    )
    place = tft.apply_vocabulary(text, vocabulary, default_value=-1, file_format="tfrecord_gzip")
    rows = tf.split(place + FIRST_KNOWN, tf.stack(list(map(tf.size, counts))), num=len(counts))
    return outputs | {field: _like(tokens[field], r) for field, r in zip(tokens, rows, strict=True)}


def _scaled(name: str, uses: Weighted) -> Records:
    """Fits one scaler. Every record also carries it, for the Trainer to read."""
    [(field, (values, weights))] = uses.items()
    squashed = tf.cast(squash(values.values), tf.float64)
    present = tf.where(tf.math.is_finite(squashed))[:, 0]
    x, w = tf.gather(squashed, present), tf.cast(tf.gather(weights, present), tf.float64)
    sums = tf.reduce_sum(tf.stack([w, w * x, w * x * x]), axis=1)
    totals = tft.sum(sums[None], reduce_instance_dims=False)
    mean, mean_square = tf.unstack(tf.math.divide_no_nan(totals[1:], totals[0]), 2)
    deviation = tf.sqrt(tf.maximum(mean_square - mean * mean, 0))
    deviation = tf.where(deviation > _SMALLEST_DEVIATION, deviation, tf.ones_like(deviation))
    scaler = tf.cast(tf.stack([mean, deviation]), tf.float32)
    records = tf.size(values.row_splits, tf.int64) - 1
    repeated = tf.tile(scaler, records[None])
    return {
        field: _like(values, scale(values.values, scaler)),
        f"scaler/{name}": tf.RaggedTensor.from_row_splits(
            repeated, 2 * tf.range(records + 1), validate=False
        ),
    }
