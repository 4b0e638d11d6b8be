"""Dice, and the choice between it, PReLU and ReLU."""

from collections.abc import Callable

import keras
from keras import ops, tree

from pipeline.trainer.layers.backend import Tensor, compiled, tricks

_EPSILON = 1e-8
_SLOWEST_UPDATE = 0.02


class Dice(keras.layers.Layer):
    """`p s + (1 - p) alpha s` with `p = sigmoid((s - E[s]) / sqrt(Var[s] + 1e-8))` (DIN, eq. 9).

    `call` trains, with the batch's moments. `folded` uses moving averages that start from the first
    batch, so they are right after a short run too.
    """

    def build(self, shape: tuple[int | None, int]) -> None:
        channels = shape[-1:]
        state = {"trainable": False, "aggregation": "mean"}
        self.alpha = self.add_weight(shape=channels, initializer="zeros", name="alpha")
        self.mean = self.add_weight(shape=channels, initializer="zeros", name="mean", **state)
        self.variance = self.add_weight(shape=channels, initializer="ones", name="var", **state)
        self.batches = self.add_weight(shape=(), initializer="zeros", name="batches", **state)

    def call(self, s: Tensor, copies: Tensor | None = None) -> Tensor:
        """Training, on [rows, channels]. Each row counts in the moments `copies` times."""
        copies = ops.ones_like(s[:, 0]) if copies is None else ops.cast(copies, s.dtype)
        share = copies / ops.maximum(ops.sum(copies), 1)
        forward = _compiled_forward if tricks().compiled_dice else _forward
        y, mean, variance = forward(s, self.alpha + 0, share)
        self._track(mean, variance, ops.cast(ops.sum(copies) > 1, s.dtype))
        return y

    def folded(
        self, kernel: Tensor, bias: Tensor, next_kernel: Tensor
    ) -> tuple[Tensor, Tensor, Tensor, Callable[[Tensor], Tensor]]:
        """For inference: the layers around it with its constants folded in, and what is left.

        With `u = k (s - E[s])` and `sigmoid(2 u) = (1 + tanh u) / 2`, Dice is
        `(u + k E[s]) (tanh u + a / b) b / k`, where `a, b = (1 + alpha) / 2, (1 - alpha) / 2`.
        """
        k = ops.rsqrt(self.variance + _EPSILON) / 2
        a, b = (1 + self.alpha) / 2, (1 - self.alpha) / 2
        b = ops.where(ops.abs(b) < _EPSILON, _EPSILON, b)

        def gate(u: Tensor) -> Tensor:
            return ops.add(u, k * self.mean) * ops.add(ops.tanh(u), a / b)

        return kernel * k, (bias - self.mean) * k, next_kernel * (b / k)[:, None], gate

    def _track(self, mean: Tensor, variance: Tensor, has_rows: Tensor) -> None:
        # The rate starts at 1 and favours recent batches, as early weights change quickly.
        rate = has_rows * ops.maximum(4 / (self.batches + 4), _SLOWEST_UPDATE)
        self.mean.assign(self.mean + rate * (ops.stop_gradient(mean) - self.mean))
        self.variance.assign(self.variance + rate * (ops.stop_gradient(variance) - self.variance))
        self.batches.assign(self.batches + has_rows)


def _total(values: Tensor, weights: Tensor) -> Tensor:
    """Over the rows. As a product, because XLA sums columns slowly on a CPU."""
    return ops.matmul(weights[None], values)[0]


def _forward(s: Tensor, alpha: Tensor, share: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    mean = _total(s, share)
    variance = _total(ops.square(s - mean), share)
    slope = ops.rsqrt(variance + _EPSILON)
    return s * (alpha + (1 - alpha) * ops.sigmoid(s * slope - mean * slope)), mean, variance


def _compiled_forward(s: Tensor, alpha: Tensor, share: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """With a hand-written gradient, each half in few passes over memory. It pays on many rows."""

    @ops.custom_gradient
    def forward(s: Tensor, alpha: Tensor, share: Tensor) -> tuple[Tensor, Callable]:
        y, mean, variance = compiled(_forward)(s, alpha, share)

        def gradient(*upstream: Tensor) -> tuple[Tensor, ...]:
            dy = ops.convert_to_tensor(tree.flatten(upstream)[0])
            return *compiled(_backward)(s, alpha, share, mean, variance, dy), ops.zeros_like(share)

        return (y, mean, variance), gradient

    return forward(s, alpha, share)


def _backward(
    s: Tensor, alpha: Tensor, share: Tensor, mean: Tensor, variance: Tensor, dy: Tensor
) -> tuple[Tensor, Tensor]:
    """The gradients for `s` and `alpha`: the gate's, passed back as through batch normalisation."""
    slope, ones = ops.rsqrt(variance + _EPSILON), ops.ones_like(share)
    z = (s - mean) * slope
    p = ops.sigmoid(z)
    d_alpha = dy * s * (1 - p)
    dz = d_alpha * p
    through_moments = share[:, None] * (_total(dz, ones) + z * _total(dz * z, ones))
    ds = dy * (alpha + (1 - alpha) * p) + (1 - alpha) * slope * (dz - through_moments)
    return ds, _total(d_alpha, ones)


class PRelu(keras.layers.PReLU):
    """The same function, in ops that TensorFlow runs faster on a CPU."""

    def call(self, s: Tensor) -> Tensor:
        positive = ops.relu(s)
        return positive + self.alpha * (s - positive)


def make_activation(name: str) -> keras.layers.Layer:
    return {"relu": keras.layers.ReLU, "prelu": PRelu, "dice": Dice}[name]()
