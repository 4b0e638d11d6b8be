"""How a session counts, by how long ago it was. This is in neither paper."""

import keras

from pipeline.trainer.layers.activations import Tensor
from pipeline.trainer.layers.age_gain import AGE_BUCKETS, PACE, AgeGain
from pipeline.trainer.layers.gather import gather


class SessionAge(keras.layers.Layer):
    """The visit in progress says what is wanted now, and the one before says what comes next.

    So age sways which session gets attention, how much it counts, and which of its channels are
    read. At first it changes nothing.
    """

    def build(self, interests_shape: tuple[int | None, int, int]) -> None:
        _, sessions, width = interests_shape
        shapes = {"age": (AGE_BUCKETS,), "slot": (sessions,), "channel": (AGE_BUCKETS, width)}
        self.age_logit, self.slot_logit, self.channel_gain = (
            self.add_weight(shape=shape, initializer="zeros", name=name)
            for name, shape in shapes.items()
        )
        self.gain = AgeGain()
        self.gain.build((None, sessions))

    def prior(self, age: Tensor) -> Tensor:
        """What each of [impressions, sessions] adds to its attention logit."""
        return gather(PACE * self.age_logit, age) + PACE * self.slot_logit

    def call(self, weights: Tensor, interests: Tensor, age: Tensor) -> tuple[Tensor, Tensor]:
        """Scales the weights, [impressions, sessions], and the interests' channels."""
        return self.gain(weights, age), interests * gather(1 + PACE * self.channel_gain, age)
