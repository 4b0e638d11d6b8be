"""A finished run, as Kubeflow's UI shows it."""

import html
from pathlib import Path

from pipeline.errors import DinflowError
from pipeline.report.outcome import Outcome
from pipeline.runners.kubeflow.run_record import RunRecord

_FIGURES = {
    "impressions",
    "auc",
    "gauc",
    "gauc_coverage",
    "same_moment_gauc",
    "logloss",
    "calibration",
}


def final_outcome(records: str, run_id: str) -> Outcome:
    if outcome := RunRecord.read(records, run_id).outcome:
        return outcome
    raise DinflowError(f"Run {run_id} has no outcome, because its Report task did not finish.")


def headline(outcome: Outcome) -> str:
    fate = "Nothing was pushed" if outcome.status == "rejected" else outcome.headline
    return f"{fate}. {outcome.reason}"


def figures(outcome: Outcome) -> dict[str, float]:
    test = outcome.test.model_dump(include=_FIGURES, exclude_none=True) if outcome.test else {}
    version = {"version": outcome.version} if outcome.version else {}
    return test | version | {"pushed": int(outcome.status == "pushed")}


def page(outcome: Outcome) -> bytes:
    """An unchanged run shows the live version's report, if that is still kept."""
    if outcome.report and Path(outcome.report).exists():
        return Path(outcome.report).read_bytes()
    return f"<!doctype html><meta charset=utf-8><p>{html.escape(headline(outcome))}".encode()
