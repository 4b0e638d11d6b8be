"""The exported graph: raw ids and times in, calibrated scores out."""

import math
from typing import NamedTuple

import tensorflow as tf

from pipeline.config import Config
from pipeline.fields import MAIN_LABEL, item_features
from pipeline.trainer.dense_weights import saved_weights
from pipeline.trainer.export.raw_blocks import as_blocks
from pipeline.trainer.export.request import EARLIEST_MILLISECONDS, Request, checked
from pipeline.trainer.fit import Fitted
from pipeline.trainer.models.ranker import Ranker, embedding_sizes
from pipeline.trainer.stream.drawing import Drawer
from pipeline.trainer.stream.encoded_log import EncodedLog
from pipeline.trainer.stream.minutes import MINUTE
from pipeline.trainer.stream.training_data import TrainingData
from pipeline.transform.encoder import Columns, columns
from pipeline.transform.schema import ragged
from pipeline.transform.values import NO_ITEM

_VALUES_AT_ONCE = 2**22  # candidates times events times width; a larger request is scored in parts


class _Scored(NamedTuple):
    by_candidate: Columns  # the score, and each set of attention weights
    event_group: tf.Tensor  # the place of each event, or of its session, in what the model read


class ServedModel:
    """Its first three methods are the signatures, which all score through `_score`."""

    def __init__(self, config: Config, data: TrainingData, fitted: Fitted) -> None:
        self._config, self._fitted, self._ranker = config, fitted, Ranker(config)
        self._encoder, self._clock = data.encoder, data.validation.clock
        self._catalog = {n: tf.Variable(v, False) for n, v in data.encoder.catalog.items()}
        self._tables = {
            name: tf.Variable(fitted.state[f"table/{name}"], False)
            for name in embedding_sizes(config)
        }
        self._item_records = tf.Variable(fitted.item_records, False)
        self.saved = [self._encoder.graph, self._item_records]
        self.saved += [*self._catalog.values(), *self._tables.values()]
        # A log timed from its own start gives no way to tell seconds from milliseconds.
        in_unix_time = data.train.minutes["minute"][0] * MINUTE >= EARLIEST_MILLISECONDS
        self._earliest_time = EARLIEST_MILLISECONDS if in_unix_time else 0
        self._score = tf.function(self._scored, autograph=False)

    def serving_default(self, **request: tf.Tensor) -> Columns:
        request, log, _ = self._encoded(request)
        return _by_row(self._score(log).by_candidate, request, "score")

    def with_item_features(self, **request: tf.Tensor) -> Columns:
        request, log, _ = self._encoded(request, describes_items=True)
        return _by_row(self._score(log).by_candidate, request, "score")

    def explain(self, **request: tf.Tensor) -> Columns:
        request, log, positions = self._encoded(request)
        by_candidate, event_group = self._score(log)
        shape = tf.shape(request["history_time"], tf.int64)
        groups = tf.scatter_nd(positions, tf.cast(event_group, tf.int64) + 1, shape) - 1
        return _by_row(by_candidate, request, *by_candidate) | {"history_group": groups}

    def _encoded(
        self, request: Request, describes_items: bool = False
    ) -> tuple[Request, EncodedLog, tf.Tensor]:
        """The checked request, its log, and each event's position in the request."""
        request, real = checked(request, self._earliest_time)
        records, positions = as_blocks(self._config, request, real, self._clock)
        features = item_features(self._config) if describes_items else []
        for field in features:
            given = tf.reshape(request[field.input], [-1])
            records[field.key] = ragged(given, records["item"].row_splits)
        encoded = self._encoder(records)
        log = EncodedLog.of(encoded, _values(self._catalog))
        log = log._replace(
            item_record=tf.gather(self._item_records.value(), encoded["item"].values)
        )
        if features:
            new = tf.where(encoded["item"].values == NO_ITEM)[:, 0]
            given = columns(encoded, "catalog/")
            changes = {field.name: tf.gather(given[field.name], new) for field in features}
            log = log.with_items_changed(new, changes)
        return request, log, positions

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
            (logits, attention), _ = self._ranker.stateless_call(*weights, batch, tables)
            scale, shift = self._fitted.calibration
            score = tf.sigmoid(scale * logits[MAIN_LABEL] + shift)
            return _Scored({"score": score, **attention}, _groups(events, tf.size(log.event_time)))

        def add_part(start: tf.Tensor, so_far: _Scored) -> tuple[tf.Tensor, _Scored]:
            more = part(start)
            by_candidate = tf.nest.map_structure(
                lambda *parts: tf.concat(parts, 0), so_far.by_candidate, more.by_candidate
            )
            event_group = tf.maximum(so_far.event_group, more.event_group)
            return start + size, _Scored(by_candidate, event_group)

        empty = {name: tf.zeros([0, reach.shape[0]]) for name in self._ranker.attention_names}
        first = _Scored(empty | {"score": tf.zeros([0])}, tf.fill(tf.shape(log.event_time), -1))
        shapes = tf.nest.map_structure(lambda each: tf.TensorShape([None, *each.shape[1:]]), first)
        # This keeps the loop one op. Unrolled into switches, it would slow every op of a request.
        with tf.experimental.function_executor_type("SINGLE_THREADED_EXECUTOR"):
            _, scored = tf.while_loop(
                lambda start, _: start < count, add_part, (0, first), (tf.TensorShape([]), shapes)
            )
        return scored


def _groups(events: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
    """From [histories, groups, ...] -> events, to each event's group. One unread is negative."""
    group = tf.reshape(tf.range(events.shape[1]), [-1, 1][: events.shape.rank - 1])
    group = tf.broadcast_to(group, tf.shape(events))
    return tf.math.unsorted_segment_max(group, events, count + 1)[:-1]


def _values(variables: dict[str, tf.Variable]) -> Columns:
    """Gathering from values, not variables, keeps TensorFlow from copying them on each read."""
    return {name: variable.value() for name, variable in variables.items()}


def _by_row(by_candidate: Columns, request: Request, *names: str) -> Columns:
    rows, candidates = tf.unstack(tf.shape(request["item"]), 2)
    return {
        name: tf.reshape(by_candidate[name], [rows, candidates, *by_candidate[name].shape[1:]])
        for name in names
    }
