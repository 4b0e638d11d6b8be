"""Plain, slow statements of the rules for data, which the fast code must equal."""

from datetime import timedelta

from pipeline.records import Clock, content_key


def visible_events(
    events: list[tuple[int, str]], time: int, clock: Clock, delay: timedelta, max_events: int
) -> list[tuple[int, str]]:
    """The (time, content) events in the history of an impression at `time`, oldest first."""

    def tick(moment: int) -> int:
        return (moment - clock.phase) // clock.step

    now = tick(time - delay // timedelta(milliseconds=1))
    earlier = [event for event in events if tick(event[0]) < now]
    return sorted(earlier, key=lambda event: (event[0], content_key(event[1])))[-max_events:]


def newest_sessions(
    history: list[tuple[int, str]], gap: timedelta, count: int, length: int
) -> list[list[tuple[int, str]]]:
    """The sessions that DSIN reads from a history, and their events, both newest first."""
    sessions: list[list[tuple[int, str]]] = []
    for event in history:
        if not sessions or timedelta(milliseconds=event[0] - sessions[-1][-1][0]) > gap:
            sessions.append([])
        sessions[-1].append(event)
    return [session[::-1][:length] for session in sessions[::-1][:count]]
