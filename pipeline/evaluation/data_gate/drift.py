"""How this run's counts, which cover every impression, differ from the live version's."""

import math
import statistics
from collections.abc import Iterator
from datetime import date
from typing import NamedTuple

from pipeline.config.operations import Gate
from pipeline.ingestion.summary import DaySummary, Summary
from pipeline.records import TEST

MIN_USERS = 20  # a day with fewer says little
_NOISE = 4  # standard errors allowed on top of each threshold
_USUAL_DAYS = 28
WEEK = 7
_STEADY_SHARE = 0.3  # of the allowed change, once a week has shown how the click rate moves
_MIN_IMPRESSIONS = 100


class Finding(NamedTuple):
    message: str
    day: date | None = None  # if leaving that day out would cure it


def count_drift(gate: Gate, current: Summary, accepted: Summary) -> Iterator[Finding]:
    factor = current.impressions / accepted.impressions
    if not 1 / gate.max_volume_change <= factor <= gate.max_volume_change:
        yield Finding(f"Impressions went from {accepted.impressions:,} to {current.impressions:,}.")
    of_days = list(_changed_days(gate, current, accepted))
    yield from of_days
    yield from _test_split(gate, current, accepted, with_clicks=not of_days)


def accepted_days(current: Summary, accepted: Summary) -> dict[date, DaySummary]:
    """A version of format 1 recorded no days, but it accepted those that it read."""
    return accepted.days or {
        day: counts
        for day, counts in current.days.items()
        if day <= current.day_at(accepted.last_time)
    }


def usual_days(days: dict[date, DaySummary]) -> list[DaySummary]:
    return [day for day in days.values() if day.users >= MIN_USERS][-_USUAL_DAYS:]


def usual_rates(gate: Gate, days: list[DaySummary]) -> list[float]:
    """Their click rates, less those of odd days."""
    typical = statistics.median(day.click_rate for day in days)
    allowed = gate.max_click_rate_change * typical
    return [day.click_rate for day in days if abs(day.click_rate - typical) <= allowed]


def _changed_days(gate: Gate, current: Summary, accepted: Summary) -> Iterator[Finding]:
    known = _settled(gate, accepted_days(current, accepted))
    usual = usual_days(known)
    for day, counts in current.days.items():
        before = known.get(day)
        if not usual or (before and before.digest == counts.digest):
            continue
        references = [*usual, before] if before else usual
        checks = (_click_rate(gate, counts, usual, before), _volume(gate, counts, references))
        for problem in filter(None, checks):
            yield Finding(f"On {day}, {problem}.", day)


def _settled(gate: Gate, days: dict[date, DaySummary]) -> dict[date, DaySummary]:
    """A last day that was not over got a lenient look, so it is judged again.

    If it failed even that, the user has accepted it.
    """
    earlier = dict([*days.items()][:-1])
    usual = usual_days(earlier)
    if not usual:
        return days
    last = days[max(days)]
    return days if last.is_whole or _click_rate(gate, last, usual, None) else earlier


def _click_rate(
    gate: Gate, day: DaySummary, usual: list[DaySummary], before: DaySummary | None
) -> str | None:
    """An odd day that was once accepted widens the usual range only while it is the newest."""
    if day.users < MIN_USERS:
        return None
    change = gate.max_click_rate_change
    rates = usual_rates(gate, usual)
    rates += [each.click_rate for each in (usual[-1], before) if each]
    lowest, highest = min(rates), max(rates)
    margin = change * (_STEADY_SHARE if day.is_whole and len(usual) >= WEEK else 1)
    by_chance = math.sqrt(lowest * (1 - lowest) / day.impressions)
    noise = _NOISE * max(day.click_rate_error, by_chance)
    beyond = max(lowest - day.click_rate, day.click_rate - highest)
    if beyond <= max(noise, margin * (lowest if day.click_rate < lowest else highest)):
        return None
    return f"the label's click rate is {day.click_rate:.1%}, against {lowest:.1%} to {highest:.1%}"


def _volume(gate: Gate, day: DaySummary, usual: list[DaySummary]) -> str | None:
    counts = [each.impressions for each in usual if each.is_whole]
    if min(counts, default=0) < _MIN_IMPRESSIONS:
        return None
    too_few = day.is_whole and day.impressions < min(counts) / gate.max_volume_change
    if too_few or day.impressions > max(counts) * gate.max_volume_change:
        return (
            f"there are {day.impressions:,} impressions, against {min(counts):,} to {max(counts):,}"
        )
    return None


def _test_split(
    gate: Gate, current: Summary, accepted: Summary, with_clicks: bool
) -> Iterator[Finding]:
    """This also covers logs whose days are too few, or too small, to judge."""
    test = current.splits[TEST]
    days = sorted({current.day_at(time or 0) for time in (test.first_time, test.last_time)})
    now, before = _shares(current), _shares(accepted)
    smaller = min(each.splits[TEST].impressions for each in (current, accepted))
    for name in sorted((now.keys() & before.keys()) - _read_anew(current, accepted)):
        change, allowed = now[name] - before[name], gate.max_share_change
        if name == "clicks":  # fewer unknown or empty values need no defence, but fewer clicks do
            change, allowed = abs(change) * with_clicks, gate.max_click_rate_change * before[name]
        if change > allowed + _NOISE * math.sqrt(before[name] * (1 - before[name]) / smaller):
            yield Finding(
                f"In the test split ({' to '.join(map(str, days))}), {name} went from "
                f"{before[name]:.1%} to {now[name]:.1%}.",
                days[0] if len(days) == 1 and not name.startswith("empty values") else None,
            )


def _read_anew(current: Summary, accepted: Summary) -> set[str]:
    """The shares that differ from a format 1 version's because a leak in them is now closed."""
    if accepted.habits or not current.habits:
        return set()
    names = {f"empty values of {name}" for name in current.features_from_events}
    if current.pages:
        names.add("empty histories")
    if current.habits.click_window:
        names.add("clicks")
    return names


def _shares(summary: Summary) -> dict[str, float]:
    test = summary.splits[TEST]
    counts = {
        "clicks": test.clicks,
        "unknown users": test.new_users,
        "unknown items": test.new_items,
        "empty histories": test.empty_histories,
        **{f"empty values of {name}": count for name, count in test.empty_values.items()},
    }
    return {name: count / test.impressions for name, count in counts.items()}
