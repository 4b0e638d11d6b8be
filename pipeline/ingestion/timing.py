"""What a log's times say about it: the span that it covers, and its precision."""

from dataclasses import replace

import numpy as np
import polars as pl

from pipeline.records import DAY, HOUR, MAX_TIME, MINUTE, SECOND, Clock

_MIN_GAP_DAYS = 30
_MIN_SILENCE_HOURS, _RECENT_HOURS = 3, 14 * 24
_STRAGGLING_SHARE = 0.01  # of a recent day's rows
_ON_THE_TICK = 0.9  # the share of rows that sets a log's precision


def usual_span(days: pl.DataFrame) -> tuple[int, int]:
    """The times [start, end) of a log's bulk, from its rows by day.

    The bulk grows from the middle half of the rows, across gaps up to its length or 30 days.
    """
    if days.is_empty():
        return 0, MAX_TIME
    day, seen = days["key"].to_list(), days["count"].cum_sum()
    first, last = (int((seen < seen[-1] * share).sum()) for share in (0.25, 0.75))
    while True:
        reach = max(_MIN_GAP_DAYS, day[last] - day[first] + 1)
        if first > 0 and day[first] - day[first - 1] - 1 <= reach:
            first -= 1
        elif last + 1 < len(day) and day[last + 1] - day[last] - 1 <= reach:
            last += 1
        else:
            return day[first] * DAY, (day[last] + 1) * DAY


def without_stragglers(span: tuple[int, int], hours: pl.DataFrame) -> tuple[int, int]:
    """Ends the span before a few last rows that follow a silence longer than the log's own.

    Splits count back from the last row, so one from the future would leave them empty.
    """
    hours = hours.filter((pl.col("key") * HOUR).is_between(*span, closed="left"))
    hour, counts = hours["key"].to_numpy(), hours["count"].to_numpy()
    from_here_on = np.cumsum(counts[::-1])[::-1]
    for first in np.flatnonzero(np.diff(hour) > _MIN_SILENCE_HOURS) + 1:
        recent = slice(np.searchsorted(hour, hour[first - 1] - _RECENT_HOURS), first)
        daily = counts[recent].sum() / len(np.unique(hour[recent] // 24))
        is_silence = hour[first] - hour[first - 1] > 2 * np.diff(hour[recent]).max(initial=0)
        if is_silence and from_here_on[first] <= _STRAGGLING_SHARE * daily:
            return span[0], int(hour[first]) * HOUR
    return span


def covered_by_outcomes(
    times: dict[str, list[int]], spans: dict[str, tuple[int, int]], source: str | None, window: int
) -> tuple[int, int]:
    """The first and the last time of an impression whose outcomes must all be in.

    Either table may have been exported first, so the earlier of their ends counts.
    """
    logs = [name for name in ("impressions", source) if name and times.get(name)]
    starts = [max(min(times[name]), spans[name][0]) for name in logs]
    end = min((min(max(times[name]), spans[name][1]) for name in logs), default=0)
    begins_late = len(starts) == 2 and starts[1] - starts[0] > DAY + window
    return starts[1] if begins_late else 0, end - window


def times_of_day(times: pl.Series) -> pl.Series:
    """Milliseconds into the UTC day, or -1 for a time between two seconds."""
    return (times % DAY).set(times % SECOND != 0, -1)


def precision(of_day: pl.DataFrame) -> Clock:
    """The coarsest clock on whose ticks nearly all rows lie, from a histogram of `times_of_day`."""
    needed = _ON_THE_TICK * int(of_day["count"].sum())
    whole = of_day.filter(pl.col("key") >= 0)
    for step in (DAY, HOUR, MINUTE, SECOND):
        # Zones differ from UTC by quarters of an hour.
        ticks = whole.filter(pl.col("key") % min(step, 15 * MINUTE) == 0)
        phases = dict(ticks.group_by(pl.col("key") % step).sum().sort("key").iter_rows())
        for phase, count in phases.items():
            in_winter = phases.get((phase + HOUR) % DAY) if step == DAY else None
            if in_winter and count + in_winter >= needed:
                return Clock(step, phase, slack=HOUR)
        for phase, count in phases.items():
            if count >= needed:
                return Clock(step, phase)
    return Clock()


def shared_clock(impressions: Clock, behaviors: Clock) -> Clock:
    """The coarser of the two. An impression that is itself timed to the day needs no slack."""
    coarser = max(behaviors, impressions, key=lambda clock: (clock.step, clock.slack))
    return replace(coarser, slack=0) if impressions.step == DAY else coarser
