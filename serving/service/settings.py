"""What the service must know of a pipeline's config."""

from dataclasses import dataclass
from pathlib import Path

from serving.store.base import Event

SHOWN, CLICK, SKIP = "shown", "click", "skip"
MAX_BODY_BYTES = 2**23
MAX_EVENTS_AT_ONCE = 10_000
MAX_TEXT_BYTES = 4096


@dataclass(frozen=True)
class Settings:
    model: str
    forgotten: Path
    event_fields: tuple[str, ...] = ("item",)
    user_features: tuple[str, ...] = ()
    context_features: tuple[str, ...] = ()
    item_features: tuple[str, ...] = ()
    vectors: tuple[str, ...] = ()
    objectives: tuple[str, ...] = (CLICK,)  # the main one first
    has_behaviors: bool = False  # or else histories hold the main outcomes, and perhaps skips
    anonymous: frozenset[str] = frozenset()  # in lower case
    journal: Path | None = None  # a folder, if what is shown is logged

    @property
    def has_skips(self) -> bool:
        return "kind" in self.event_fields and not self.has_behaviors

    def is_logged_out(self, user: str) -> bool:
        return not user or user.lower() in self.anonymous

    def history(self, stored: list[Event], model_fields: tuple[str, ...]) -> list[Event]:
        """The stored events as training has them, for a model that reads those fields."""
        fields = {"time", *self.event_fields}
        events = [event for event in stored if event.keys() == fields]  # others are an old config's
        if self.has_skips:
            clicks = {(e["time"], e["item"]) for e in events if e["kind"] == CLICK}
            reads_skips = "kind" in model_fields
            return [
                event
                for event in events
                if event["kind"] == CLICK
                or (reads_skips and (event["time"], event["item"]) not in clicks)
            ]
        if "kind" in model_fields and "kind" not in fields:
            return [event | {"kind": CLICK} for event in events]
        return events
