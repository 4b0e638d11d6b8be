"""The base model, which has no attention."""

from keras import ops

from pipeline.interest import Attended, History, Interest
from pipeline.trainer.layers.backend import Tensor, gather
from pipeline.trainer.layers.packing import Packing


class Base(Interest):
    """The sum or the mean of the events, whatever the candidate."""

    def call(self, candidates: Tensor, history: History, training: bool = False) -> Attended:
        shared, cells = history.shared, Packing(history.shared.mask)
        pooled = cells.sum_rows(gather(shared.vectors, cells.pack(shared.event)))
        weights = ops.cast(shared.mask, pooled.dtype)
        if self.model.pooling == "mean":
            length = ops.maximum(ops.sum(weights, axis=1, keepdims=True), 1)
            pooled, weights = pooled / length, weights / length
        return Attended([gather(pooled, shared.history)], gather(weights, shared.history))
