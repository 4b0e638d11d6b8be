"""How much a session counts, by how long ago it was. This is in neither paper."""

import keras

from pipeline.trainer.layers.age_gain import AGE_BUCKETS, PACE, AgeGain
from pipeline.trainer.layers.backend import Tensor, gather


class SessionAge(keras.layers.Layer):
    """The visit in progress says what is wanted now, and the one before says what comes next.

    So age and order sway which session gets attention, and `gain` how much it then counts.
    """

    def build(self, ages_shape: tuple[int | None, int]) -> None:
        self.age_logit = self.add_weight(shape=(AGE_BUCKETS,), initializer="zeros", name="age")
        self.slot_logit = self.add_weight(shape=ages_shape[1:], initializer="zeros", name="slot")
        self.gain = AgeGain()
        self.gain.build(ages_shape)

    def call(self, bucket: Tensor) -> Tensor:
        """What each of [impressions, sessions] adds to its attention logit."""
        return gather(PACE * self.age_logit, bucket) + PACE * self.slot_logit
