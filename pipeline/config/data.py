"""The `data` section: where the logs are, and how to read and split them."""

from datetime import timedelta
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import AfterValidator, Field, field_validator, model_validator

from pipeline.config.values import Duration, Moment, Period, Section

TIME_UNITS = ("seconds", "milliseconds", "microseconds", "nanoseconds")
DATE_ORDERS = ("day-first", "month-first")
MAX_EVENTS = 5000
NO_USER = ["NA", "N/A", "NaN", "null", "none", "\\N", "undefined", "unknown", "anonymous", "guest"]


def _check_time_format(value: str) -> str:
    names = ("auto", *DATE_ORDERS, *TIME_UNITS)
    if value not in names and "%" not in value:
        raise ValueError(f"expected {', '.join(names)} or a pattern such as %d/%m/%Y")
    return value


TimeFormat = Annotated[str, AfterValidator(_check_time_format)]


class Columns(Section):
    """Which column plays each role."""

    user: str
    """The user's id."""
    item: str
    """The item's id."""
    time: str
    """When the item was shown."""
    label: str | None = None
    """Whether it was clicked. Without it, give `objectives`, or `negatives` for a log of clicks."""
    history: str | None = None
    """Whether a row is an event of histories too, such as a click where the label is a like."""
    kind: str | None = None
    """The kind of each event in the behaviour log, read when `event_kinds` is on."""
    request: str | None = None
    """The id of the rows that were ranked together. They share one history."""
    impression: str | None = None
    """The row's own id. It joins a table of outcomes, and comes back in the score file."""
    visitor: str | None = None
    """A cookie or a session, which gives a logged-out user a history."""
    weight: str | None = None
    """How many impressions a row stands for, in training, log loss and calibration."""
    position: str | None = None
    """Where the item stood, as a whole number. Training learns its effect; no caller sends it."""
    baseline: str | None = None
    """The score of your present model, on any scale. It is no input: each run compares with it."""


class Source(Section):
    """One log or table. A plain path stands for `{path: ...}`."""

    path: str
    """A file, a folder or a glob."""
    columns: dict[str, str | None] = Field({})
    """This file's own name for a role or a feature. `item: null` marks behaviours with no item."""
    header: list[str] | None = None
    """The column names of a file that has no header row."""
    separator: str | None = Field(None, min_length=1)
    """What parts the fields. By default each file's header shows it."""
    nested: str | None = None
    """In JSON Lines, the key of a list of records, each of which is a row."""
    encoding: str = "utf-8"
    """The text encoding."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, for files whose numbers leave it open, as 1,234 does."""
    time_format: TimeFormat | None = None
    """This log's own `data.time_format`."""

    @model_validator(mode="before")
    @classmethod
    def _from_path(cls, value: Any) -> Any:
        return {"path": value} if isinstance(value, str) else value

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str) -> str:
        try:
            "a".encode(encoding)
        except LookupError:
            raise ValueError("expected an encoding such as utf-8, utf-16, cp1252 or gbk") from None
        return encoding


class Positive(Section):
    """Which values of the label column count as a click."""

    at_least: float | None = None
    """Numbers from this one up, such as a rating of 4."""
    values: list[str] | None = Field(None, min_length=1)
    """These values, such as `[buy, cart]`."""

    @model_validator(mode="after")
    def _one_rule(self) -> Self:
        if (self.at_least is None) == (self.values is None):
            raise ValueError("set exactly one of at_least and values")
        return self


class Split(Section):
    """Each split is a share of the impressions, a duration, or the date on which it starts."""

    train: Period | None = None
    """A rolling training window. By default, everything before the validation split."""
    validation: Period | None = None
    """By default the 10% of impressions before the test split, at most 500,000."""
    test: Period | None = None
    """By default the last 10% of impressions, at most 500,000."""


class Exclusion(Section):
    """A period whose impressions and events are left out."""

    start: Moment
    """Its first moment."""
    end: Moment
    """The first moment after it."""

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.start.replace(tzinfo=None) >= self.end.replace(tzinfo=None):
            raise ValueError("end must be later than start; for one day, end is the next date")
        return self


class Data(Section):
    """Where the logs are, and how to read and split them."""

    impressions: Source
    """One row for each time an item was shown."""
    behaviors: Source | None = None
    """The events of users' histories. Without it, a history is the user's earlier clicks."""
    items: Source | None = None
    """A table joined on the item column."""
    users: Source | None = None
    """A table joined on the user column."""
    columns: Columns
    """Which column plays each role."""
    positive: Positive | None = None
    """Makes the label from a threshold or a set of values."""
    negatives: int = Field(0, ge=0, le=100)
    """For a log of positives only: how many unclicked items to sample for each row."""
    time_format: TimeFormat = "auto"
    """`auto`, `day-first`, `month-first`, a unit from `seconds` to `nanoseconds`, or a pattern."""
    time_zone: str = "UTC"
    """The zone of times and dates that name none."""
    anonymous: list[str] = NO_USER
    """The user ids that mean logged out, in any letter case. An empty one always does."""
    float_ids: bool | None = None
    """Whether `1042.0` is the id `1042`. By default, data with both spellings is refused."""
    repeats: Literal["drop", "keep"] = "drop"
    """With `drop`, the rows of one impression count once."""
    page_gap: Duration | None = None
    """A user's rows this close are one request. By default 1s, or up to 10s if the log shows it."""
    max_bad_share: float = Field(0.01, ge=0, le=1)
    """The share of a log's rows that may be set aside as bad before the run stops."""
    split: Split = Split()
    """The time splits."""
    exclude: list[Exclusion] = Field([])
    """Periods to leave out."""
    history_delay: Duration = timedelta(0)
    """Hides events too recent to have reached the caller."""
    max_events: int = Field(200, ge=1, le=MAX_EVENTS)
    """How many of the newest earlier events a history holds. Callers must send as many."""
    session_gap: Duration = timedelta(minutes=30)
    """A longer gap between two events starts a session."""
    event_kinds: bool = False
    """Makes the kind of event a history feature, and adds the `history_kind` input."""

    @field_validator("time_zone")
    @classmethod
    def _known_zone(cls, zone: str) -> str:
        try:
            ZoneInfo(zone)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError("expected a zone name such as UTC or Asia/Shanghai") from None
        return zone

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.columns.history and self.behaviors:
            raise ValueError("columns.history has no use beside a behaviour log; remove one")
        if self.negatives and self.columns.baseline:
            raise ValueError("columns.baseline has no score for sampled negatives; remove one")
        if self.event_kinds and self.behaviors and self.columns.kind is None:
            raise ValueError("event_kinds needs columns.kind, a column of the behaviour log")
        return self

    @property
    def is_event_stream(self) -> bool:
        """One log of views, carts and the like gives both the impressions and the events."""
        return self.behaviors == self.impressions

    @property
    def events_have_item(self) -> bool:
        return not self.behaviors or self.behaviors.columns.get("item", "") is not None
