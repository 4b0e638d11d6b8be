"""The three ways to sum up a history for a candidate: base, DIN and DSIN.

Each takes the candidates [impressions, width] and the events [events, width]. It gives one or
more interests [impressions, width], zero for an empty history, and the weights behind them.
"""

from typing import Any

import keras
from keras import ops

from pipeline.config.model import Model
from pipeline.trainer.layers.activations import Tensor
from pipeline.trainer.layers.local_activation import LocalActivation
from pipeline.trainer.layers.session_activation import SessionActivation
from pipeline.trainer.layers.session_encoding import BiasEncoding, PositionEncoding
from pipeline.trainer.layers.session_extractor import SessionExtractor
from pipeline.trainer.layers.softmax import FAR_BELOW, segment_softmax
from pipeline.trainer.models.batch import AGE_BUCKETS, Batch

Interests = tuple[list[Tensor], dict[str, Tensor]]


class Interest(keras.layers.Layer):
    def __init__(self, settings: Model, width: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.settings, self.width = settings, width
        self.outputs = 1


class PooledInterest(Interest):
    """The sum or the mean of the events, whatever the candidate."""

    def build(self) -> None:
        pass

    def call(self, candidates: Tensor, events: Tensor, batch: Batch) -> Interests:
        weights = ops.ones_like(events[:, 0])
        if self.settings.pooling == "mean":
            weights /= ops.cast(ops.take(batch.history_length, batch.event_history), events.dtype)
        histories = ops.shape(batch.history_length)[0]
        pooled = ops.segment_sum(events * weights[:, None], batch.event_history, histories)
        attention = {"attention": ops.take(weights, batch.layout.event)}
        return [ops.take(pooled, batch.history, axis=0)], attention


class DinInterest(Interest):
    """`v = sum_j a(e_j, q) e_j`, by default with no softmax (DIN, eq. 3)."""

    def build(self) -> None:
        self.unit = LocalActivation(self.settings.attention, self.settings.activation)
        self.unit.build((None, self.width))
        if self.settings.event_age:
            self.age_gain = self.add_weight(shape=(AGE_BUCKETS,), initializer="zeros", name="age")

    def call(
        self, candidates: Tensor, events: Tensor, batch: Batch, training: bool = False
    ) -> Interests:
        pairs, impressions = batch.layout, ops.shape(candidates)[0]
        weights, paired = self.unit(
            candidates, events, pairs.impression, pairs.event, pairs.real, training=training
        )
        if self.settings.event_age:
            weights *= ops.take(ops.exp(self.age_gain * 5), pairs.age)
        if self.settings.softmax:
            logits = ops.where(pairs.real, weights, FAR_BELOW)
            weights = segment_softmax(logits, pairs.impression, impressions)
        weights *= ops.cast(pairs.real, weights.dtype)
        interest = ops.segment_sum(paired * weights[:, None], pairs.impression, impressions)
        return [interest], {"attention": weights}


class DsinInterest(Interest):
    """Session interests and their evolution, each weighed for the candidate.

    All but the weighing runs once for each history. The LSTM is the standard one, with no
    peepholes.
    """

    def build(self) -> None:
        settings, shape = self.settings, (None, self.width)
        encoding = BiasEncoding if settings.encoding == "bias" else PositionEncoding
        self.encoding = encoding(settings.sessions, settings.session_length)
        self.extractor = SessionExtractor(settings.heads)
        self.lstms = [self._bi_lstm() for _ in range(settings.lstm_layers)]
        self.outputs = 2 if self.lstms else 1
        self.units = [SessionActivation(settings.session_activation) for _ in range(self.outputs)]
        for layer in (self.encoding, self.extractor, *self.units):
            layer.build(shape)
        if settings.event_age:
            self.age_bias = self.add_weight(
                shape=(self.outputs, AGE_BUCKETS), initializer="zeros", name="age"
            )

    def _bi_lstm(self) -> keras.layers.Layer:
        # Unrolled and without cuDNN, so that a model trained on a GPU serves on a CPU.
        lstm = keras.layers.LSTM(self.width, return_sequences=True, unroll=True, use_cudnn=False)
        both = keras.layers.Bidirectional(lstm, merge_mode="sum")
        both.build((None, self.settings.sessions, self.width))
        return both

    def call(self, candidates: Tensor, events: Tensor, batch: Batch) -> Interests:
        layout, slots = batch.layout, self.settings.sessions
        place = ops.take(layout.slot % slots, layout.event_session)
        encoded = self.encoding(events, place, layout.event_position)
        sessions = self.extractor(
            encoded, layout.event_session, layout.event_position, layout.real_events
        )
        slotted = ops.segment_sum(sessions, layout.slot, ops.shape(layout.real_sessions)[0] * slots)
        states = evolved = ops.reshape(slotted, (-1, slots, self.width))
        for lstm in self.lstms:
            evolved = lstm(evolved, mask=layout.real_sessions)

        real = ops.take(layout.real_sessions, batch.history, axis=0)
        interests, attention = [], {}
        named = {"attention": states, "evolved_attention": evolved}
        for index, (unit, name) in enumerate(zip(self.units, named, strict=False)):
            bias = (
                ops.take(self.age_bias[index] * 5, layout.age) if self.settings.event_age else 0.0
            )
            interest, attention[name] = unit(
                candidates, named[name], batch.history, real, bias=bias
            )
            interests.append(interest)
        return interests, attention
