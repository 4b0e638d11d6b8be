"""What the data gate does with its findings."""

import logging
from datetime import date

from pipeline.config import Config
from pipeline.errors import GateRefusal
from pipeline.evaluation.data_gate.drift import Finding
from pipeline.evaluation.data_gate.fitness import require_fitness
from pipeline.evaluation.data_gate.refused_days import (
    RefusedDay,
    record_refused_days,
    refused_days,
    rules,
)
from pipeline.ingestion.summary import Summary

log = logging.getLogger(__name__)
_MOST_LINES = 12
_HELD_BACK = "Later runs leave a refused day out, until its rows change or you accept it."
_ACCEPT = "If the change is meant, run once with --accept-changes."


def decide(config: Config, data: Summary, findings: list[Finding]) -> None:
    """Raises GateRefusal, or lets the run go on. Either way it records the refused days."""
    if config.gate.accept_changes:
        for finding in findings:
            log.warning("  Accepted: %s", finding.message)
        findings = []
    held = {day: why for day, why in refused_days(config).items() if day in data.held_back}
    of_leaks = [Finding(leak.message, day) for leak in data.leaks for day in leak.days]
    record_refused_days(config, held | _by_day(config, data, [*findings, *of_leaks]))

    changes = [finding.message for finding in findings]
    # With nothing newer than a refused day, a run would only train on old data again.
    newest = [day for day in held if day > max(data.days)]
    changes = [reason for day in newest for reason in held[day].reasons] + changes
    if len(changes) > _MOST_LINES:
        changes[_MOST_LINES - 1 :] = [f"And {len(changes) - _MOST_LINES + 1} more."]
    advice = [_HELD_BACK] if newest or of_leaks or any(each.day for each in findings) else []
    require_fitness(config, data, *changes, *advice)
    if changes:
        raise GateRefusal("\n".join(["The data has changed too much.", *changes, *advice, _ACCEPT]))


def _by_day(config: Config, data: Summary, findings: list[Finding]) -> dict[date, RefusedDay]:
    days: dict[date, RefusedDay] = {}
    for message, day in findings:
        if day:
            refused = RefusedDay(digest=data.days[day].digest, rules=rules(config), reasons=[])
            days.setdefault(day, refused).reasons.append(message)
    return days
