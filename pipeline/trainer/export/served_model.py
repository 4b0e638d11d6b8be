"""The exported graph: raw ids and times in, calibrated scores out."""

import numpy as np
import tensorflow as tf

from pipeline.config import Config
from pipeline.trainer.encoded_log import EncodedLog, Fields, draw_batch, take_rows
from pipeline.trainer.encoding import NO_ITEM, Encoder, append_rows, same_width
from pipeline.trainer.export.raw_blocks import RawBlocks, unpack_request
from pipeline.trainer.export.request import EARLIEST_MILLISECONDS
from pipeline.trainer.fit import Fitted
from pipeline.trainer.learner import dense_weights
from pipeline.trainer.models.batch import SessionLayout
from pipeline.trainer.models.ranker import Ranker, embedding_sizes
from pipeline.trainer.training_data import TrainingData
from pipeline.transform import history


class ServedModel:
    """Its first three methods are the signatures, which all score through `_predict`."""

    def __init__(self, config: Config, data: TrainingData, fitted: Fitted) -> None:
        self.encoder = Encoder(config, data.encoding)
        self.catalog = {name: tf.Variable(values, False) for name, values in data.catalog.items()}
        self.tables = {
            name: tf.Variable(fitted.state[f"table/{name}"], False)
            for name in embedding_sizes(config)
        }
        self._config, self._clock = config, data.encoding.clock
        # A log timed from its own start gives no way to tell seconds from milliseconds.
        in_unix_time = np.min(data.train.log.time) >= EARLIEST_MILLISECONDS
        self._earliest_time = EARLIEST_MILLISECONDS if in_unix_time else 0
        self._predict = self._predictor(fitted)

    def serving_default(self, **request: tf.Tensor) -> Fields:
        request, blocks, _ = unpack_request(self._config, request, self._earliest_time)
        predicted = self._predict(self.encode(blocks))
        return {"score": tf.reshape(predicted["score"], tf.shape(request["item"]))}

    def with_item_features(self, **request: tf.Tensor) -> Fields:
        request, blocks, _ = unpack_request(self._config, request, self._earliest_time)
        given = {name: tf.reshape(request[name], [-1]) for name in self._config.features_of("item")}
        predicted = self._predict(self.encode(blocks, given))
        return {"score": tf.reshape(predicted["score"], tf.shape(request["item"]))}

    def explain(self, **request: tf.Tensor) -> Fields:
        request, blocks, positions = unpack_request(self._config, request, self._earliest_time)
        predicted = dict(self._predict(self.encode(blocks)))
        used, group = tf.gather(positions, predicted.pop("events")), predicted.pop("event_group")
        shape = tf.shape(request["history_time"], tf.int64)
        outputs = {"history_group": tf.scatter_nd(used, tf.cast(group, tf.int64) + 1, shape) - 1}
        for name, values in predicted.items():
            shape = tf.concat([tf.shape(request["item"]), tf.shape(values)[1:]], axis=0)
            outputs[name] = tf.reshape(values, shape)
        return outputs

    def encode(self, blocks: RawBlocks, item_features: Fields | None = None) -> EncodedLog:
        config, encode = self._config, self.encoder.encode
        events = dict(blocks.event_fields)
        kind = {"kind": events.pop("kind")} if config.data.event_kinds else {}
        cutoff = self._clock.cutoff(blocks.time, config.data.history_delay)
        starts = history.session_starts(
            blocks.event_block, blocks.event_time, config.data.session_gap
        )
        every_block = tf.range(tf.size(blocks.user_fields["user"]))
        impressions = tf.size(blocks.item)
        return EncodedLog(
            item_fields=self._items(blocks.item, events, item_features or {}),
            user_fields=encode(blocks.user_fields),
            first_event=history.lower_bound(blocks.event_block, every_block),
            event_item=tf.range(impressions, impressions + tf.size(blocks.event_time)),
            event_time=blocks.event_time,
            event_fields=encode(kind),
            sessions=history.Sessions.from_starts(starts),
            block=blocks.block,
            item=tf.range(impressions),
            time=blocks.time,
            history_end=history.history_ends(
                blocks.event_block, blocks.event_time, blocks.block, cutoff
            ),
            context_fields=encode(blocks.context_fields),
        )

    def _items(self, candidates: tf.Tensor, events: Fields, given: Fields) -> Fields:
        """One row for each candidate, then one for each event."""
        ids = tf.concat([candidates, events["item"]], axis=0) if "item" in events else candidates
        rows = self.encoder.catalog_rows(history.content_keys(ids))
        items = take_rows({name: column.value() for name, column in self.catalog.items()}, rows)
        new = tf.where(tf.equal(rows[: tf.size(candidates)], NO_ITEM))
        for name, values in self.encoder.encode(take_rows(given, new[:, 0])).items():
            known, values = same_width(items[name], values)
            items[name] = tf.tensor_scatter_nd_update(known, new, values)
        return items if "item" in events else append_rows(items, self.encoder.encode(events))

    def _predictor(self, fitted: Fitted) -> tf.types.experimental.PolymorphicFunction:
        """The dense weights enter as constants, so that TensorFlow folds and fuses them."""
        config, ranker = self._config, Ranker(self._config)
        scale, shift = fitted.calibration

        def predict(log: EncodedLog) -> Fields:
            batch, events = draw_batch(config, log, tf.range(tf.size(log.item)), is_request=True)
            weights = tf.nest.map_structure(tf.constant, dense_weights(fitted.state))
            tables = {name: table.value() for name, table in self.tables.items()}
            (logit, attention), _ = ranker.stateless_call(*weights, batch, tables)
            if isinstance(batch.layout, SessionLayout):
                slot = batch.layout.slot % config.model.sessions
                group = tf.gather(slot, batch.layout.event_session)
            else:
                group = history.enumerate_runs(batch.history_length)[1]
            score = tf.sigmoid(scale * logit + shift)
            return {"score": score, "events": events, "event_group": group, **attention}

        return tf.function(predict, autograph=False)
