"""Two ways through the pairs of a candidate and an event, which give the same results."""

from collections.abc import Callable

from keras import ops

from pipeline.interest import History, Shared
from pipeline.trainer.layers.backend import Tensor, distinct, gather, pick, sparse_product, tricks
from pipeline.trainer.layers.local_activation import LocalActivation
from pipeline.trainer.layers.packing import Packing

_SIZES_PER_OCTAVE, _SMALLEST_STEP = 8, 1024


class AnyPairs:
    """Leaves out padding, and weighs pairs of the same two items once."""

    def __init__(self, history: History) -> None:
        self._shared, self._cells = history.shared, Packing(history.mask)
        self._event = self._cells.pack(gather(history.shared.event, history.shared.history))

    def weights(self, unit: LocalActivation, candidates: Tensor, training: bool) -> Tensor:
        """[impressions, events], with zero for padding."""
        cells, vectors = self._cells, self._shared.vectors
        if cells.keeps_padding:
            return cells.unpack(
                unit(candidates, vectors, cells.row, self._event, cells.real, training=training)
            )
        candidate = ops.cast(pick(self._shared.candidate, cells.row), "int64")
        one, same_as, copies = distinct(candidate * 2**31 + ops.cast(self._event, "int64"))
        pairs = [pick(cells.row, one), pick(self._event, one), copies]
        if tricks().compiled_dice:
            pairs = _rounded_up(pairs)
        return cells.unpack(pick(unit(candidates, vectors, *pairs, training=training), same_as))

    def weighted_sum(self, weights: Tensor) -> Tensor:
        """[impressions, events] -> [impressions, width]."""
        cells, vectors, rows = self._cells, self._shared.vectors, ops.shape(weights)[0]
        if cells.keeps_padding:
            return cells.sum_rows(gather(vectors, self._event) * cells.pack(weights)[:, None])
        return sparse_product(cells.row, self._event, cells.pack(weights), rows, vectors)


class PairsOfOneHistory:
    """The usual request, where all candidates meet the same events."""

    def __init__(self, shared: Shared) -> None:
        self._length = ops.sum(ops.cast(shared.mask, "int32"))
        self._padding = shared.mask.shape[1] - self._length
        self._events = gather(shared.vectors, shared.event[0])

    def weights(self, unit: LocalActivation, candidates: Tensor, training: bool) -> Tensor:
        """Each half of the events is a branch of the graph, for a core of its own."""
        middle = self._length // 2
        halves = (self._events[:middle], self._events[middle : self._length])
        weights = [unit.of_all_pairs(candidates, half) for half in halves]
        return ops.concatenate([*weights, ops.zeros((ops.shape(candidates)[0], self._padding))], 1)

    def weighted_sum(self, weights: Tensor) -> Tensor:
        return ops.matmul(weights, self._events)


Pairs = AnyPairs | PairsOfOneHistory


def over_pairs(work: Callable[[Pairs], Tensor], history: History, training: bool) -> Tensor:
    """Does the work by the quicker way."""
    if training or tricks().fixed_shapes:
        return work(AnyPairs(history))
    return ops.cond(
        ops.equal(ops.shape(history.shared.mask)[0], 1),
        lambda: work(PairsOfOneHistory(history.shared)),
        lambda: work(AnyPairs(history)),
    )


def _rounded_up(pairs: list[Tensor]) -> list[Tensor]:
    """Pads to one of a few sizes, since XLA compiles anew for each. Padding has no copies."""
    count = ops.shape(pairs[0])[0]
    octave = ops.cast(2 ** ops.floor(ops.log2(ops.cast(count + 1, "float32"))), "int32")
    step = ops.maximum(octave // _SIZES_PER_OCTAVE, _SMALLEST_STEP)
    padding = ops.zeros((-count % step,), "int32")
    return [ops.concatenate([values, padding]) for values in pairs]
