"""What a model has to beat: the item click rate, and the score of the user's present model."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.optimize import minimize
from scipy.special import expit, logit

SMOOTHING = 10  # impressions at the mean rate, added to each item's own
_TINY = 1e-9
# Each keeps the order of the scores: for a logit or any amount, a probability, and odds.
_SCALES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "plain": lambda score: score,
    "long-tailed": np.arcsinh,
    "probability": lambda score: logit(np.clip(score, _TINY, 1 - _TINY)),
    "positive": lambda score: np.log(np.maximum(score, _TINY)),
}


def item_click_rates(catalog: pl.DataFrame) -> pl.Series:
    """From all that the model learns from, for each item of the catalogue."""
    shown, clicks = pl.col("catalog_trained"), pl.col("catalog_clicks")
    mean, is_weighted = clicks.sum() / shown.sum(), catalog["catalog_trained"].dtype.is_float()
    # In the unit of the rows' weights, if they have any.
    smoothing = SMOOTHING * (shown.sum() / pl.sum("catalog_shown") if is_weighted else 1)
    return catalog.select(item_rate=(clicks + smoothing * mean) / (shown + smoothing)).to_series()


class BaselineCalibration(NamedTuple):
    """Turns a score on any scale into a probability. A missing score is an average one."""

    scale: str
    centre: float
    spread: float
    slope: float = 0.0
    shift: float = 0.0

    @classmethod
    def fitted(
        cls, score: np.ndarray, label: np.ndarray, weights: np.ndarray | None = None
    ) -> "BaselineCalibration":
        """Platt scaling, on whichever scale suits these validation impressions best."""
        present = score[np.isfinite(score)].astype(np.float64)
        scales = ["plain", "long-tailed"]
        if present.min(initial=0) >= 0:
            scales.append("probability" if present.max(initial=0) <= 1 else "positive")
        return min(cls._fitted_on(scale, present, score, label, weights) for scale in scales)[1]

    @classmethod
    def _fitted_on(
        cls,
        scale: str,
        present: np.ndarray,
        score: np.ndarray,
        label: np.ndarray,
        weights: np.ndarray | None,
    ) -> tuple[float, "BaselineCalibration"]:
        values = _SCALES[scale](present) if len(present) else np.zeros(1)
        start = cls(scale, float(values.mean()), float(values.std()) or 1.0)
        standard = start._standardised(score)

        def loss(line: np.ndarray) -> float:
            logits = line[0] * standard + line[1]
            return np.average(np.logaddexp(0, logits) - label * logits, weights=weights)

        best = minimize(loss, np.zeros(2))
        return best.fun, start._replace(slope=best.x[0], shift=best.x[1])

    def probability(self, score: np.ndarray) -> np.ndarray:
        return expit(self.slope * self._standardised(score) + self.shift)

    def _standardised(self, score: np.ndarray) -> np.ndarray:
        values = _SCALES[self.scale](score.astype(np.float64))
        return np.nan_to_num((values - self.centre) / self.spread)
