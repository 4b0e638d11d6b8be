"""The three ways to sum up a history for a candidate: base, DIN and DSIN.

Each takes the candidates [impressions, width] and the events [events, width]. It gives one or
more interests [impressions, width], zero for an empty history, and the weights behind them.
"""

from itertools import zip_longest
from typing import Any

import keras
from keras import ops

from pipeline.config.model import Model
from pipeline.trainer.layers.activations import Tensor
from pipeline.trainer.layers.age_gain import AgeGain
from pipeline.trainer.layers.bi_lstm import BiLstm
from pipeline.trainer.layers.gather import gather
from pipeline.trainer.layers.local_activation import LocalActivation
from pipeline.trainer.layers.session_activation import SessionActivation
from pipeline.trainer.layers.session_age import SessionAge
from pipeline.trainer.layers.session_encoding import BiasEncoding, PositionEncoding
from pipeline.trainer.layers.session_extractor import SessionExtractor
from pipeline.trainer.layers.softmax import masked_softmax, segment_softmax
from pipeline.trainer.models.batch import Batch, Pairs, Rows, SessionLayout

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
            weights /= ops.cast(gather(batch.history_length, batch.event_history), events.dtype)
        histories = ops.shape(batch.history_length)[0]
        pooled = ops.segment_sum(events * weights[:, None], batch.event_history, histories)
        attention = {}
        if isinstance(batch.layout, Rows):
            by_history = gather(ops.pad(weights, [[0, 1]]), batch.layout.event)
            attention["attention"] = gather(by_history, batch.history)
        return [gather(pooled, batch.history)], attention


class DinInterest(Interest):
    """`v = sum_j a(e_j, q) e_j`, by default with no softmax (DIN, eq. 3)."""

    def build(self) -> None:
        self.unit = LocalActivation(self.settings.attention, self.settings.activation)
        self.unit.build((None, self.width))
        self.gain = AgeGain() if self.settings.event_age else None
        if self.gain:
            self.gain.build((None,))

    def call(
        self, candidates: Tensor, events: Tensor, batch: Batch, training: bool = False
    ) -> Interests:
        if isinstance(batch.layout, Rows):
            return self._by_row(candidates, events, batch.layout)
        pairs, impressions = batch.layout, ops.shape(candidates)[0]
        assert isinstance(pairs, Pairs)
        weights, _ = self.unit(candidates, events, *pairs.distinct, training=training)
        weights = gather(weights, pairs.same_as)
        if self.settings.softmax:
            weights = segment_softmax(weights, pairs.impression, impressions)
        if self.gain:
            weights = self.gain(weights, pairs.age)
        weighted = gather(events, pairs.event) * weights[:, None]
        return [ops.segment_sum(weighted, pairs.impression, impressions)], {}

    def _by_row(self, candidates: Tensor, events: Tensor, rows: Rows) -> Interests:
        padded = gather(ops.pad(events, [[0, 1], [0, 0]]), rows.event)
        histories, longest = ops.shape(rows.event)
        each = ops.shape(candidates)[0] // ops.maximum(histories, 1)
        weights = self.unit.all_pairs(
            ops.reshape(candidates, (histories, each, self.width)), padded
        )
        real = rows.real[:, None]
        if self.settings.softmax:
            weights = masked_softmax(weights, real)
        if self.gain:
            weights = self.gain(weights, rows.age[:, None])
        weights *= ops.cast(real, weights.dtype)
        interest = ops.reshape(ops.matmul(weights, padded), (-1, self.width))
        return [interest], {"attention": ops.reshape(weights, (-1, longest))}


class DsinInterest(Interest):
    """Session interests and their evolution, each weighed for the candidate.

    All but the weighing runs once for each history.
    """

    def build(self) -> None:
        settings, shape = self.settings, (None, self.width)
        encoding = BiasEncoding if settings.encoding == "bias" else PositionEncoding
        self.encoding = encoding(settings.sessions, settings.session_length)
        self.extractor = SessionExtractor(settings.heads)
        self.lstms = [BiLstm() for _ in range(settings.lstm_layers)]
        self.outputs = 2 if self.lstms else 1
        self.units = [SessionActivation(settings.session_activation) for _ in range(self.outputs)]
        self.ages = [SessionAge() for _ in self.units if settings.event_age]
        for layer in (self.encoding, self.extractor, *self.units):
            layer.build(shape)
        for lstm in self.lstms:
            lstm.build((None, settings.sessions, self.width))
        for age in self.ages:
            age.build((None, settings.sessions))

    def call(self, candidates: Tensor, events: Tensor, batch: Batch) -> Interests:
        layout, slots = batch.layout, self.settings.sessions
        assert isinstance(layout, SessionLayout)
        place = gather(layout.slot % slots, layout.event_session)
        encoded = self.encoding(events, place, layout.event_position)
        sessions = self.extractor(encoded, layout.event_session, layout.lengths, layout.grids)
        slotted = ops.segment_sum(sessions, layout.slot, ops.shape(layout.real_sessions)[0] * slots)
        states = evolved = ops.reshape(slotted, (-1, slots, self.width))
        for lstm in self.lstms:
            evolved = lstm(evolved, layout.real_sessions)

        real = gather(layout.real_sessions, batch.history)
        interests, attention = [], {}
        named = [("attention", states), ("evolved_attention", evolved)][: self.outputs]
        for (name, values), unit, age in zip_longest(named, self.units, self.ages):
            prior = age(layout.age) if age else None
            weights, own = unit(candidates, values, batch.history, real, prior=prior)
            attention[name] = age.gain(weights, layout.age) if age else weights
            interests.append(ops.sum(own * attention[name][:, :, None], axis=1))
        return interests, attention
