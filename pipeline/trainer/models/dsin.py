"""Deep Session Interest Network (Feng et al., arXiv 1905.06482)."""

from keras import ops

from pipeline.interest import Attended, History, Interest, Reach, Shared
from pipeline.trainer.layers.age_gain import age_bucket
from pipeline.trainer.layers.backend import Tensor, gather, weighted_sum
from pipeline.trainer.layers.bi_lstm import BiLstm
from pipeline.trainer.layers.packing import Packing
from pipeline.trainer.layers.session_activation import SessionActivation
from pipeline.trainer.layers.session_age import SessionAge
from pipeline.trainer.layers.session_encoding import BiasEncoding, PositionEncoding
from pipeline.trainer.layers.session_extractor import SessionExtractor
from pipeline.trainer.layers.softmax import masked_softmax


class Dsin(Interest):
    """Session interests and their evolution, each weighed for the candidate.

    All but the weighing runs once for each history.
    """

    @property
    def reach(self) -> Reach:
        return Reach(self.model.session_length, self.model.sessions)

    def build(self) -> None:
        model, shape = self.model, (None, self.width)
        encoding = BiasEncoding if model.encoding == "bias" else PositionEncoding
        self.encoding = encoding(model.sessions, model.session_length)
        self.extractor = SessionExtractor(model.heads)
        self.lstms = [BiLstm() for _ in range(model.lstm_layers)]
        weighed = 2 if self.lstms else 1
        self.units = [SessionActivation(model.session_activation) for _ in range(weighed)]
        self.ages = [SessionAge() for _ in self.units if model.event_age]
        for layer in (self.encoding, self.extractor, *self.units):
            layer.build(shape)
        for lstm in self.lstms:
            lstm.build((None, model.sessions, self.width))
        for age in self.ages:
            age.build((None, model.sessions))

    def call(self, candidates: Tensor, history: History, training: bool = False) -> Attended:
        shared = history.shared
        is_session = shared.mask[:, :, 0]
        states = evolved = self._session_interests(shared, training)
        for lstm in self.lstms:
            evolved = lstm(evolved, is_session)

        real = gather(is_session, shared.history)
        bucket = age_bucket(gather(shared.age[:, :, 0], shared.history) + shared.wait[:, None])
        interests, attention = [], []
        for number, (unit, values) in enumerate(zip(self.units, (states, evolved), strict=False)):
            logits, own = unit(candidates, values, shared.history)
            if self.ages:
                age = self.ages[number]
                weights = age.gain(masked_softmax(logits + age(bucket), real), bucket)
            else:
                weights = masked_softmax(logits, real)
            interests.append(weighted_sum(own, weights))
            attention.append(weights)
        return Attended(interests, *attention)

    def _session_interests(self, shared: Shared, training: bool) -> Tensor:
        """[histories, sessions, width]"""
        _, sessions, length = shared.mask.shape
        mask = ops.reshape(shared.mask, (-1, length))
        cells = Packing(mask)
        events = gather(shared.vectors, cells.pack(shared.event))
        encoded = self.encoding(events, cells.row % sessions, cells.column)
        interests = self.extractor(encoded, mask, cells=cells, training=training)
        return ops.reshape(interests, (-1, sessions, self.width))
