"""How likely an item is to be seen in each slot (PAL: Guo et al., RecSys 2019)."""

from typing import Any

import keras
import numpy as np
from keras import ops

from pipeline.slots import FIRST_POSITIONS, SLOTS
from pipeline.trainer.layers.age_gain import PACE
from pipeline.trainer.layers.backend import Tensor

_START = 1.0  # as a logit


class SlotTower(keras.layers.Layer):
    """A line in the position's logarithm, which rare slots follow, and a term for each slot."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.line = self.add_weight(shape=(2,), initializer="zeros", name="line")
        self.own = self.add_weight(shape=(SLOTS,), initializer="zeros", name="own")

    def logits(self) -> Tensor:
        """[slots]"""
        depth = np.log1p([*FIRST_POSITIONS, 0], dtype="float32")
        line = self.line[0] + ops.multiply(self.line[1], depth)
        return _START + PACE * ops.add(line, self.own)
