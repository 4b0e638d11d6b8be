"""A report's contents with round, invented figures, and a reader for the rendered page."""

import re
from html import unescape

from pipeline.config import Config
from pipeline.evaluation.results import (
    OVERALL,
    UNSEEN,
    Change,
    Curves,
    Evaluation,
    Metrics,
    Slice,
)
from pipeline.ingestion.summary import SourceSummary, SplitSummary, Summary
from pipeline.manifest import Check, Importance, Manifest
from pipeline.report.contents import (
    Attended,
    Candidate,
    Contents,
    Event,
    ExplainedHistory,
)
from pipeline.report.outcome import Outcome

START, HOUR = 1_767_225_600_000, 3_600_000  # 2026-01-01T00:00Z
MARKUP = "<script>alert(1)</script>"


def config(**settings):
    columns = {name: name for name in ("user", "item", "time", "label")}
    base = Config(name="shop", data={"impressions": "log.csv", "columns": columns})
    return base.changed(settings)


def metrics(gauc=0.7, **changes):
    figures = {"impressions": 1000, "auc": 0.75, "logloss": 0.5, "calibration": 1.0}
    by_user = {"gauc_error": 0.01, "gauc_chance_error": 0.01, "gauc_coverage": 0.9}
    return Metrics(**figures | by_user | {"gauc": gauc, "gauc_users": 100, "users": 120} | changes)


def part(key, candidate=None, live=None, gain=None):
    changes = {"gauc": Change(value=gain, error=0.005)} if gain else {}
    candidate = candidate or metrics()
    return Slice(name=key[0], value=key[1], candidate=candidate, live=live, changes=changes)


def evaluation(*slices, live_version=None):
    curves = Curves(user_aucs=[10] * 10, mean_scores=[0.1, 0.3], click_rates=[0.1, 0.4])
    slices = slices or [part(OVERALL)]
    return Evaluation(
        blessed=True, reason="", live_version=live_version, slices=slices, curves=curves
    )


def against_live(*slices):
    both = [part(key, metrics(0.7), metrics(0.72), -0.02) for key in (OVERALL, UNSEEN)]
    return evaluation(*both, *slices, live_version=3)


def outcome(status="pushed", **changes):
    fields = {"reason": "The reason.", "finished": START, "test": metrics()}
    fields |= {"version": 4 if status == "pushed" else None, "seconds": {"Trainer": 12.5}}
    return Outcome(status=status, **fields | changes)


def training(gauc=0.7, **settings):
    checks = [
        Check(epoch=epoch, seconds=epoch, train_loss=0.5, logloss=0.6, auc=0.7, gauc=gauc)
        for epoch in (1, 2)
    ]
    return Manifest(
        config=config(**settings),
        start="cold",
        trained_until=START,
        checks=checks,
        best=checks[0],
        importances=[
            Importance(input="price", rise=0.02, error=0.005),
            Importance(input="user", rise=-0.001, error=0.001),
        ],
    )


def summary(**changes):
    counts = {"impressions": 1000, "clicks": 250, "users": 100}
    counts |= {"first_time": START, "last_time": START + HOUR}
    split = SplitSummary(**counts, empty_histories=1, new_users=2, new_items=3, empty_values={})
    source = SourceSummary(files=1, rows_read=1250, rows_used=1000, set_aside={"bad time": 250})
    return Summary(
        **counts,
        items=50,
        skipped_rows=250,
        events=250,
        clock_step=1,
        clock_phase=0,
        sources={"impressions": source},
        splits={"train": split, "test": split},
        join_shares={},
        session_lengths={1: 100, 50: 3},
        event_gaps={0: 5, 15: 100},
        notes=[],
    ).model_copy(update=changes)


def history(weights=(0.75, 0.25), name="a"):
    event = Event(name=name, detail=name, kind=name)
    return ExplainedHistory(
        candidates=[Candidate(item=name, detail=name, clicked=True, score=0.5)],
        attended=[
            Attended(age=hours * HOUR, events=[event], weights=[weight])
            for hours, weight in enumerate(weights, 1)
        ],
    )


def contents(**changes):
    fields = {"config": config(), "outcome": outcome(), "evaluation": evaluation()}
    fields |= {"training": training(), "data": summary(), "histories": [history()]}
    return Contents(**fields | {"reused": [], "earlier": []} | changes)


def text(page, section):
    """What a section says, on one line and with plain minus signs."""
    inner = re.search(rf'<(section|header) id="{section}">(.*?)</\1>', page, re.DOTALL)[2]
    inner = re.sub(r"<style.*?</style>|</?(?:bdi|code)\b[^>]*>", "", inner, flags=re.DOTALL)
    words = unescape(re.sub(r"<[^>]*>", " ", inner)).split()
    return " ".join(words).replace("\N{MINUS SIGN}", "-")
