"""Turns the heads' logits into probabilities."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from pipeline.config import Config
from pipeline.config.labels import Label

Values = Any  # a NumPy array or a tensor
# A normal prior around "no change", which keeps a small validation split from doing harm.
_PRIOR_DEVIATION = 0.3
_SMALLEST_SCALE = 0.05  # a positive scale keeps the ranking
_softplus = partial(np.logaddexp, 0)


class Calibration(NamedTuple):
    """A head's probability is `sigmoid(scale * logit + shift)`."""

    scale: Values = 1.0
    shift: Values = 0.0

    @classmethod
    def for_sampling(cls, config: Config) -> "Calibration":
        """Keeping a share of the negatives divides the odds by that share; this undoes it."""
        kept = config.training.keep_negatives if config.predicts_one_logit else 1
        return cls(1.0, float(np.log(kept)))

    def probability(self, logit: np.ndarray) -> np.ndarray:
        return expit(self.scale * logit + self.shift)

    def refitted(
        self,
        logit: np.ndarray,
        label: np.ndarray,
        weights: np.ndarray,
        before: Values = np.inf,
        were_learned: bool = False,
    ) -> "Calibration":
        """Platt scaling on top of this calibration. `before` is the logit of a precondition.

        Rows that the model has learned would make it too sure, so they move only the shift.
        """
        start = self.scale * logit.astype(np.float64) + self.shift
        weights = weights / weights.mean()

        def cost(change: np.ndarray) -> tuple[float, np.ndarray]:
            own = (1 + change[0]) * start + change[1]
            z = _both(own, before, _softplus)
            slope = np.exp(_softplus(z) - _softplus(own))  # of z, with the head's own logit
            error, pull = (expit(z) - label) * slope * weights, change / _PRIOR_DEVIATION**2
            loss = (_softplus(z) - label * z) @ weights + pull @ change / 2
            return loss / len(z), (np.array([error @ start, error.sum()]) + pull) / len(z)

        bounds = [(0, 0) if were_learned else (_SMALLEST_SCALE - 1, None), (None, None)]
        stretch, shift = minimize(cost, np.zeros(2), jac=True, bounds=bounds).x.tolist()
        return Calibration((1 + stretch) * self.scale, (1 + stretch) * self.shift + shift)


Calibrations = Mapping[str, Calibration]  # by label. One that is absent changes nothing


def final_logits(
    labels: Sequence[Label],
    logits: Mapping[str, Values],
    seen: Mapping[str, Values],
    calibrations: Calibrations,
    softplus: Callable[[Values], Values] = _softplus,
) -> dict[str, Values]:
    """Of each label's probability: its head's, times that of its precondition.

    That is the label that it follows (ESMM, arXiv 1804.07931), or else being `seen` in its slot.
    """
    final: dict[str, Values] = {}
    for label in labels:
        scale, shift = calibrations.get(label.key, Calibration())
        own = scale * logits[label.key] + shift
        before = final[label.after] if label.after else seen.get(label.key)
        final[label.key] = own if before is None else _both(own, before, softplus)
    return final


def _both(first: Values, second: Values, softplus: Callable[[Values], Values]) -> Values:
    """The logit of `sigmoid(first) * sigmoid(second)`."""
    return first - softplus(softplus(first) - second)
