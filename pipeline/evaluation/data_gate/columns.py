"""TFDV's comparison of each feature, day by day, with the live version's statistics."""

import math
import statistics
from collections.abc import Iterator
from datetime import date
from itertools import pairwise
from typing import TypeAlias

import tensorflow_data_validation as tfdv
from tensorflow_metadata.proto.v0 import anomalies_pb2, schema_pb2, statistics_pb2

from pipeline.config import Config
from pipeline.evaluation.data_gate.drift import MIN_USERS, Finding, accepted_days
from pipeline.evaluation.data_gate.statistics import Period, Statistics
from pipeline.ingestion.summary import Summary
from pipeline.records import DAY_FIELD, TRAIN

Column: TypeAlias = statistics_pb2.FeatureNameStatistics
_MIN_ROWS = 300
_Kind = anomalies_pb2.AnomalyInfo
# New values and other list lengths are what a later split always has; these are not.
_LOST = {_Kind.SCHEMA_MISSING_COLUMN, _Kind.FEATURE_TYPE_NOT_PRESENT}


def lost_columns(
    config: Config, found: anomalies_pb2.Anomalies, split: str, periods: Statistics
) -> Iterator[Finding]:
    """ExampleValidator's findings, of columns that training has often enough to miss."""
    for info in found.anomaly_info.values():
        name = info.path.step[0]
        share = 1 - _missing_share(periods.datasets[0], name)
        if share > config.gate.max_share_change and any(r.type in _LOST for r in info.reason):
            yield Finding(f"The {split} split has no value of {name}; training has {share:.0%}.")


def column_drift(
    config: Config, periods: Statistics, data: Summary, kept: Statistics | None, accepted: Summary
) -> Iterator[Finding]:
    """A column may be like that of any accepted day, give or take what days usually differ by."""
    current = _comparable(periods, data)
    if kept is None:
        known = set(map(str, accepted_days(data, accepted)))
        references = {name: period for name, period in current.items() if name in known}
    else:
        references = _comparable(kept, accepted)
    days = [period for name, period in references.items() if name != TRAIN]
    steps = [_distances(earlier, later) for earlier, later in pairwise(days)]
    if not steps:
        return
    allowed = {
        name: config.gate.max_share_change + statistics.median(s.get(name, 0) for s in steps)
        for name in config.features.keys() & set(map(_name, days[-1].features))
    }
    changed: dict[str, dict[str, str]] = {}
    for when, period in current.items():
        likeliest_first = [references.get(when, days[-1]), *reversed(days)]
        for name, how in _changed_columns(period, likeliest_first, allowed, config):
            changed.setdefault(name, {})[when] = how
    for name, hows in sorted(changed.items()):
        # A change to days that were accepted before lies in a table or an export, not in a day.
        if len(hows.keys() & references.keys()) > 1:
            first, *_, last = sorted(hows.keys() - {TRAIN}) * 2 or [TRAIN] * 2
            yield Finding(f"From {first} to {last}, {name} has changed: {hows[last]}.")
        elif list(hows) == [TRAIN]:
            yield Finding(f"In the training split, {name} has changed: {hows[TRAIN]}.")
        else:
            for day in sorted(hows.keys() - {TRAIN}):
                message = f"On {day}, {name} has changed: {hows[day]}."
                yield Finding(message, date.fromisoformat(day))


def _comparable(periods: Statistics, data: Summary) -> dict[str, Period]:
    """The first day is left out, since a window or the log's start may cut it."""
    busy = [str(day) for day, counts in [*data.days.items()][1:] if counts.users >= MIN_USERS]
    return {
        period.name: period
        for period in periods.datasets
        if period.name in (TRAIN, *busy) and period.num_examples >= _MIN_ROWS
    }


def _changed_columns(
    period: Period, references: list[Period], allowed: dict[str, float], config: Config
) -> Iterator[tuple[str, str]]:
    unlike = set(allowed)
    for reference in references:
        distances = _distances(reference, period)
        unlike = {name for name in unlike if distances.get(name, 0) > allowed[name]}
        if not unlike:
            break
    for name in allowed:
        now, before = _missing_share(period, name), max(_missing_share(r, name) for r in references)
        if now > before + config.gate.max_share_change:
            yield name, f"{now:.0%} of its values are empty, against at most {before:.0%}"
        elif name in unlike:
            yield name, f"{_typical(period, name)}, where {_typical(references[0], name)} before"


def _distances(earlier: Period, later: Period) -> dict[str, float]:
    """The Jensen-Shannon divergence, from 0 to 1, of each column that both have in one type."""
    schema, types = schema_pb2.Schema(), {_name(column): column.type for column in earlier.features}
    for column in later.features:
        if types.get(_name(column)) == column.type and _name(column) != DAY_FIELD:
            kind = schema_pb2.BYTES if column.HasField("string_stats") else schema_pb2.FLOAT
            feature = schema.feature.add(name=_name(column), type=kind)
            feature.drift_comparator.jensen_shannon_divergence.threshold = 1
    before, now = (Statistics(datasets=[period]) for period in (earlier, later))
    found = tfdv.validate_statistics(now, schema, previous_statistics=before)
    return {
        info.path.step[0]: m.value
        for info in found.drift_skew_info
        for m in info.drift_measurements
    }


def _name(column: Column) -> str:
    return column.path.step[0]


def _column(period: Period, name: str) -> Column:
    return next((column for column in period.features if _name(column) == name), Column())


def _missing_share(period: Period, name: str) -> float:
    column = _column(period, name)
    present = sum(s.common_stats.num_non_missing for s in (column.num_stats, column.string_stats))
    return 1 - present / period.num_examples


def _typical(period: Period, name: str) -> str:
    column = _column(period, name)
    if column.HasField("num_stats"):
        squashed = column.num_stats.median
        return f"its median is {math.copysign(math.expm1(abs(squashed)), squashed):.4g}"
    commonest = (repr(top.value[:40]) for top in column.string_stats.top_values[:3])
    return f"its commonest values are {', '.join(commonest)}"
