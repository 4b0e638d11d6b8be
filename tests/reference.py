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
