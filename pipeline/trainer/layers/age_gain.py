"""How much an event counts, by how long ago it was. This is in neither paper."""

import keras
from keras import ops

from pipeline.trainer.layers.backend import Tensor, pick

AGE_BUCKETS = 20  # by powers of e, from a second to years
PACE = 5.0  # Adam moves all weights about as fast, and these have far to go


def age_bucket(seconds: Tensor) -> Tensor:
    return ops.minimum(ops.cast(ops.log1p(seconds), "int32"), AGE_BUCKETS - 1)


class AgeGain(keras.layers.Layer):
    """A learned positive factor for each age bucket, at first 1."""

    def build(self, shape: tuple[int | None, ...]) -> None:
        self.log_gain = self.add_weight(shape=(AGE_BUCKETS,), initializer="zeros", name="log_gain")

    def call(self, weights: Tensor, bucket: Tensor) -> Tensor:
        return weights * pick(ops.exp(PACE * self.log_gain), bucket)
