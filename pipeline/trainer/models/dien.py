"""Deep Interest Evolution Network (Zhou et al., arXiv 1809.03672)."""

import keras
from keras import ops

from pipeline.interest import Attended, History, Interest
from pipeline.trainer.layers.age_gain import AGE_BUCKETS, PACE, age_bucket
from pipeline.trainer.layers.backend import Tensor, gather
from pipeline.trainer.layers.softmax import masked_softmax

_AUXILIARY_WEIGHT = 0.1


class Dien(Interest):
    """A GRU extracts an interest at each event, and a second follows those that suit the candidate.

    The first runs once for each history.
    """

    def build(self) -> None:
        self.extractor, self.evolver = _Gru(name="extractor"), _Gru(name="evolver")
        for gru in (self.extractor, self.evolver):
            gru.build((None, self.width))
        square = (self.width, self.width)
        self.kernel = self.add_weight(shape=square, initializer="identity", name="kernel")
        if self.model.event_age:
            self.age_logit = self.add_weight(shape=(AGE_BUCKETS,), initializer="zeros", name="age")

    def call(self, candidates: Tensor, history: History, training: bool = False) -> Attended:
        shared = history.shared
        events = gather(shared.vectors, ops.transpose(shared.event))  # [events, histories, width]
        real = ops.cast(ops.transpose(shared.mask), events.dtype)
        _, states = self.extractor(events, real)
        if training:
            self.add_loss(_AUXILIARY_WEIGHT * auxiliary_loss(states, events, real))

        own_states = gather(ops.transpose(states, (1, 0, 2)), shared.history)
        logits = ops.sum(own_states * ops.matmul(candidates, self.kernel)[:, None], axis=2)
        if self.model.event_age:
            logits += gather(PACE * self.age_logit, age_bucket(history.ages))
        attention = masked_softmax(logits, history.mask)  # eq. 8
        interest, _ = self.evolver(ops.transpose(own_states, (1, 0, 2)), ops.transpose(attention))
        return Attended([interest], attention)


def auxiliary_loss(states: Tensor, events: Tensor, real: Tensor) -> Tensor:
    """Each state is to tell its next event from another history's newest (eq. 6).

    A batch is shuffled, so that one is a sample of all events. All are newest first.
    """
    steps, histories = real.shape[0], ops.shape(real)[1]
    other = (ops.arange(histories)[None] + ops.arange(1, steps)[:, None]) % histories
    next_logit = ops.sum(states[1:] * events[:-1], axis=2)
    other_logit = ops.sum(states[1:] * gather(events[0], other), axis=2)
    counted = real[1:] * gather(real[0], other)
    losses = ops.softplus(-next_logit) + ops.softplus(other_logit)
    return ops.sum(losses * counted) / ops.maximum(ops.sum(counted), 1)


class _Gru(keras.layers.Layer):
    """A GRU (eq. 2 to 5) whose update gate is scaled at each step (AUGRU, eq. 11 and 12)."""

    def build(self, shape: tuple[int | None, int]) -> None:
        width = shape[-1]
        gates = (width, 3 * width)  # update, reset, and the new content
        self.kernel = self.add_weight(shape=gates, name="kernel")
        self.recurrent_kernel = self.add_weight(shape=gates, name="recurrent_kernel")
        self.bias = self.add_weight(shape=gates[1:], initializer="zeros", name="bias")

    def call(self, inputs: Tensor, scale: Tensor) -> tuple[Tensor, Tensor]:
        """[steps, rows, width] and [steps, rows], newest first -> the last state, and each one.

        A step with a scale of zero leaves the state as it was.
        """
        recurrent_kernel = ops.convert_to_tensor(self.recurrent_kernel)

        def step(state: Tensor, given: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
            update, reset, content = ops.split(given[0], 3, axis=1)
            recalled = ops.split(ops.matmul(state, recurrent_kernel), 3, axis=1)
            update = given[1] * ops.sigmoid(update + recalled[0])
            content = ops.tanh(content + ops.sigmoid(reset + recalled[1]) * recalled[2])
            state += update * (content - state)
            return state, state

        projected = ops.matmul(inputs, self.kernel) + self.bias
        return ops.scan(
            step, ops.zeros_like(inputs[0]), (projected, scale[..., None]), reverse=True
        )
