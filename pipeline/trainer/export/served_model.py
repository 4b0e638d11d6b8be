"""The exported graph: raw ids and times in, calibrated scores out."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import tensorflow as tf

from pipeline.config import Config
from pipeline.config.objectives import MAIN_LABEL
from pipeline.fields import Field, event_features, item_features
from pipeline.records import MINUTE
from pipeline.slots import first_slot
from pipeline.trainer.calibration import final_logits
from pipeline.trainer.dense_weights import saved_weights
from pipeline.trainer.export.raw_blocks import as_blocks, end_to_end
from pipeline.trainer.export.request import Request, checked
from pipeline.trainer.export.weights import weights_table
from pipeline.trainer.fit import Fitted
from pipeline.trainer.loops import loop_on_the_cpu
from pipeline.trainer.models.batch import Prediction
from pipeline.trainer.models.ranker import Ranker, embedding_sizes
from pipeline.trainer.stream.drawing import Drawer
from pipeline.trainer.stream.encoded_log import EncodedLog
from pipeline.trainer.stream.training_data import TrainingData
from pipeline.transform.encoder import Columns, columns
from pipeline.transform.schema import ragged
from pipeline.transform.values import NO_ITEM
from serving.limits import EARLIEST_MILLISECONDS

_VALUES_AT_ONCE = 2**22  # candidates times events times width; a larger request is scored in parts


class _Scored(NamedTuple):
    by_candidate: Columns  # each probability, and each set of attention weights
    event_group: tf.Tensor  # the place of each event, or of its session, in what the model read


class ServedModel:
    """Its first four methods are the signatures, which all score through `_score`."""

    def __init__(self, config: Config, data: TrainingData, fitted: Fitted, scratch: Path) -> None:
        self._config, self._fitted = config, fitted
        self._ranker = Ranker(config, vector_sizes=data.encoder.vector_sizes)
        self._slot = first_slot(data.train.slots)
        self._outputs = {label.key: config.output_of(label.name) for label in config.labels}
        self._encoder, self._clock = data.encoder, data.validation.clock
        self._catalog = {n: tf.Variable(v, False) for n, v in data.encoder.catalog.items()}
        self._tables = {
            name: tf.Variable(fitted.state[f"table/{name}"], False)
            for name in embedding_sizes(config)
        }
        self._item_records = tf.Variable(fitted.item_records, False)
        self.saved = [self._encoder.graph, self._item_records]
        self.saved += [*self._catalog.values(), *self._tables.values()]
        if len(self._outputs) > 1:
            self._weights = weights_table(config, scratch)
            self.saved.append(self._weights)
        # A log timed from its own start gives no way to tell seconds from milliseconds.
        start = data.train.minutes[MAIN_LABEL]["minute"][0] * MINUTE
        self._earliest_time = EARLIEST_MILLISECONDS if start >= EARLIEST_MILLISECONDS else 0
        self._score = tf.function(self._scored, autograph=False)

    def serving_default(self, **request: tf.Tensor) -> Columns:
        return self._ranked(request)

    def with_item_features(self, **request: tf.Tensor) -> Columns:
        return self._ranked(request, item_features(self._config))

    def with_event_features(self, **request: tf.Tensor) -> Columns:
        return self._ranked(request, item_features(self._config), event_features(self._config))

    def explain(self, **request: tf.Tensor) -> Columns:
        request, log, positions = self._encoded(request)
        by_candidate, event_group = self._score(log)
        shape = tf.shape(request["history_time"], tf.int64)
        groups = tf.scatter_nd(positions, tf.cast(event_group, tf.int64) + 1, shape) - 1
        return _by_row(self._with_score(by_candidate), request) | {"history_group": groups}

    def _ranked(self, request: Request, *features: Sequence[Field]) -> Columns:
        request, log, _ = self._encoded(request, *features)
        by_candidate = self._score(log).by_candidate
        chances = {name: by_candidate[name] for name in self._outputs.values()}
        return _by_row(self._with_score(chances), request)

    def _with_score(self, outputs: Columns) -> Columns:
        if "score" in outputs:
            return outputs
        chances = tf.stack([outputs[name] for name in self._outputs.values()], axis=1)
        weights = self._weights.lookup(tf.range(len(self._outputs), dtype=tf.int64))
        return outputs | {"score": tf.reduce_sum(chances * weights, axis=1)}

    def _encoded(
        self, request: Request, of_items: Sequence[Field] = (), of_events: Sequence[Field] = ()
    ) -> tuple[Request, EncodedLog, tf.Tensor]:
        """The checked request, its log, and each event's position in the request."""
        request, real = checked(request, self._earliest_time, self._encoder.vector_sizes)
        records, positions = as_blocks(self._config, request, real, self._clock)
        # Given features are encoded as one page of a catalogue: the candidates', then the events'.
        given = {field.name: [end_to_end(request[field.input])] for field in of_items}
        for field in of_events:
            given[field.name].append(tf.gather_nd(request[field.input], positions))
        for name, parts in given.items():
            values = tf.concat(parts, axis=0)
            splits = tf.pad(tf.shape(values, tf.int64)[:1], [[1, 0]])
            records[f"catalog/{name}"] = ragged(values, splits)
        encoded = self._encoder(records)
        log = EncodedLog.of(encoded, _values(self._catalog))
        log = log._replace(
            item_record=tf.gather(self._item_records.value(), encoded["item"].values)
        )
        if of_items:
            page, new = columns(encoded, "catalog/"), _not_in_catalog(encoded["item"])
            log = log.with_items_changed(new, _rows_of(page, of_items, new))
        if of_events:
            new, candidates = _not_in_catalog(encoded["event/item"]), tf.size(log.item, tf.int64)
            log = log.with_events_changed(new, _rows_of(page, of_events, candidates + new))
        return request, log, positions

    def _chances(self, prediction: Prediction) -> Columns:
        """By output, in the first slot."""
        seen = {key: slots[self._slot] for key, slots in prediction.seen.items()}
        labels, calibrations = self._config.labels, self._fitted.calibrations
        logits = final_logits(labels, prediction.logits, seen, calibrations, tf.nn.softplus)
        return {self._outputs[key]: tf.sigmoid(logit) for key, logit in logits.items()}

    def _scored(self, log: EncodedLog) -> _Scored:
        config, reach, count = self._config, self._ranker.reach, tf.size(log.item)
        drawer, tables = Drawer(config, reach, log), _values(self._tables)
        events = math.prod(reach.shape) + config.model.similar_events
        size = math.ceil(_VALUES_AT_ONCE / (events * config.event_width))

        def part(start: tf.Tensor) -> _Scored:
            batch, events = drawer.draw(tf.range(start, tf.minimum(start + size, count)))
            # As constants, so that TensorFlow folds and fuses them.
            weights = saved_weights(self._ranker, self._fitted.state)
            weights = tf.nest.map_structure(tf.constant, weights)
            prediction, _ = self._ranker.stateless_call(*weights, batch, tables)
            by_candidate = self._chances(prediction) | prediction.attention
            return _Scored(by_candidate, _groups(events, tf.size(log.event_time)))

        def add_part(start: tf.Tensor, so_far: _Scored) -> tuple[tf.Tensor, _Scored]:
            more = part(start)
            by_candidate = tf.nest.map_structure(
                lambda *parts: tf.concat(parts, 0), so_far.by_candidate, more.by_candidate
            )
            event_group = tf.maximum(so_far.event_group, more.event_group)
            return start + size, _Scored(by_candidate, event_group)

        empty = {name: tf.zeros([0, reach.shape[0]]) for name in self._ranker.attention_names}
        empty |= {name: tf.zeros([0]) for name in self._outputs.values()}
        first = _Scored(empty, tf.fill(tf.shape(log.event_time), -1))
        shapes = tf.nest.map_structure(lambda each: tf.TensorShape([None, *each.shape[1:]]), first)
        _, scored = loop_on_the_cpu(
            lambda start, _: start < count, add_part, (0, first), (tf.TensorShape([]), shapes)
        )
        return scored


def _groups(events: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
    """From [histories, groups, ...] -> events, to each event's group. One unread is negative."""
    group = tf.reshape(tf.range(events.shape[1]), [-1, 1][: events.shape.rank - 1])
    group = tf.broadcast_to(group, tf.shape(events))
    return tf.math.unsorted_segment_max(group, events, count + 1)[:-1]


def _not_in_catalog(items: tf.RaggedTensor) -> tf.Tensor:
    return tf.where(items.values == NO_ITEM)[:, 0]


def _rows_of(page: Columns, fields: Sequence[Field], rows: tf.Tensor) -> Columns:
    return {field.name: tf.gather(page[field.name], rows) for field in fields}


def _values(variables: dict[str, tf.Variable]) -> Columns:
    """Gathering from values, not variables, keeps TensorFlow from copying them on each read."""
    return {name: variable.value() for name, variable in variables.items()}


def _by_row(by_candidate: Columns, request: Request) -> Columns:
    rows, candidates = tf.unstack(tf.shape(request["item"]), 2)
    return {
        name: tf.reshape(values, [rows, candidates, *values.shape[1:]])
        for name, values in by_candidate.items()
    }
