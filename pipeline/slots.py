"""A slot is one position near the top of a list, or several neighbours further down."""

import numpy as np
from pydantic import BaseModel

FIRST_POSITIONS = (*range(21), 25, 30, 40, 50, 70, 100, 150, 200, 300, 500, 1000)
SLOTS = len(FIRST_POSITIONS) + 1  # the last is for rows with no position
NO_POSITION = -1


def slot_of(positions: np.ndarray) -> np.ndarray:
    return (np.searchsorted(FIRST_POSITIONS, positions, "right") - 1) % SLOTS


class SlotEffects(BaseModel):
    """What a model has learned. Each list has a value for each slot."""

    impressions: list[int]  # in training
    factors: dict[str, list[float]]  # by objective: a probability there, over the served one

    def at(self, objective: str, positions: np.ndarray) -> np.ndarray:
        return np.array(self.factors[objective])[slot_of(positions)]

    def over_the_mean(self, objective: str, positions: np.ndarray) -> np.ndarray:
        """For a rate that was counted over all slots."""
        mean = np.average(self.factors[objective], weights=self.impressions)
        return self.at(objective, positions) / mean


def first_slot(impressions: np.ndarray) -> int:
    """The one that scores are served for."""
    return int(np.flatnonzero(impressions)[0])
