"""How much of a candidate's miscalibration is the calendar's doing.

A model that is calibrated on a Sunday and tested on a Monday is off by the difference between those
days. That is excused, as far as the days that the live version accepted differ among themselves.
"""

import math

from scipy.special import rel_entr

from pipeline.config.operations import Gate
from pipeline.evaluation.data_gate.drift import WEEK, usual_days, usual_rates
from pipeline.ingestion.summary import Summary
from pipeline.records import TEST, VALIDATION


def seasonal_allowance(gate: Gate, current: Summary, accepted: Summary) -> dict[str, float]:
    """By metric, on top of its tolerance."""
    days = [day for day in usual_days(accepted.days) if day.is_whole and day.clicks]
    if len(days) < WEEK or not (rates := usual_rates(gate, days)):
        return {}
    swing = max(rates) / min(rates)
    fitted, tested = (
        current.splits[s].clicks / current.splits[s].impressions for s in (VALIDATION, TEST)
    )
    fitted = min(max(fitted, tested / swing), tested * swing)
    divergence = rel_entr([tested, 1 - tested], [fitted, 1 - fitted]).sum()
    return {"calibration_error": abs(math.log(fitted / tested)), "logloss": float(divergence)}
