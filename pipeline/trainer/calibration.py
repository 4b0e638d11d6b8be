"""Turns logits into click probabilities."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

# A normal prior around "no change", which keeps a small validation split from doing harm.
_PRIOR_DEVIATION = 0.3
_SMALLEST_SCALE = 0.05  # a positive scale keeps the ranking


class Calibration(NamedTuple):
    """A click probability is `sigmoid(scale * logit + shift)`."""

    scale: float = 1.0
    shift: float = 0.0

    @classmethod
    def for_sampling(cls, keep_negatives: float) -> "Calibration":
        """Keeping a share of the negatives divides the odds by that share; this undoes it."""
        return cls(1.0, float(np.log(keep_negatives)))

    def probability(self, logit: np.ndarray) -> np.ndarray:
        return expit(self.scale * logit + self.shift)

    def refitted(self, logit: np.ndarray, label: np.ndarray, weights: np.ndarray) -> "Calibration":
        """Platt scaling on top of this calibration."""
        start = self.scale * logit.astype(np.float64) + self.shift
        weights = weights / weights.mean()

        def cost(change: np.ndarray) -> tuple[float, np.ndarray]:
            z = (1 + change[0]) * start + change[1]
            error, pull = (expit(z) - label) * weights, change / _PRIOR_DEVIATION**2
            loss = (np.logaddexp(0, z) - label * z) @ weights + pull @ change / 2
            return loss / len(z), (np.array([error @ start, error.sum()]) + pull) / len(z)

        bounds = [(_SMALLEST_SCALE - 1, None), (None, None)]
        stretch, shift = minimize(cost, np.zeros(2), jac=True, bounds=bounds).x.tolist()
        return Calibration((1 + stretch) * self.scale, (1 + stretch) * self.shift + shift)
