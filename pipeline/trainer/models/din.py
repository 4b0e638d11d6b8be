"""Deep Interest Network (Zhou et al., arXiv 1706.06978)."""

from pipeline.interest import Attended, History, Interest
from pipeline.trainer.layers.age_gain import AgeGain, age_bucket
from pipeline.trainer.layers.backend import Tensor
from pipeline.trainer.layers.local_activation import LocalActivation
from pipeline.trainer.layers.pairs import Pairs, over_pairs
from pipeline.trainer.layers.softmax import masked_softmax


class Din(Interest):
    """`v = sum_j a(e_j, q) e_j`, by default with no softmax (eq. 3)."""

    def build(self) -> None:
        self.unit = LocalActivation(self.model.attention, self.model.activation)
        self.unit.build((None, self.width))
        self.gain = AgeGain() if self.model.event_age else None
        if self.gain:
            self.gain.build((None,))

    def call(self, candidates: Tensor, history: History, training: bool = False) -> Attended:
        def attend(pairs: Pairs) -> tuple[Tensor, Tensor]:
            weights = pairs.weights(self.unit, candidates, training)
            if self.model.softmax:
                weights = masked_softmax(weights, history.mask)
            if self.gain:
                weights = self.gain(weights, age_bucket(history.ages))
            return pairs.weighted_sum(weights), weights

        interest, weights = over_pairs(attend, history, training)
        return Attended([interest], weights)
