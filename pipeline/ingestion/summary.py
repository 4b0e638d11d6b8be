"""What ingestion understood of the data: read by `dinflow check`, the data gate and the report."""

from datetime import date, datetime
from pathlib import Path
from typing import Literal, Self
from zoneinfo import ZoneInfo

from pydantic import BaseModel

from pipeline.config import Config
from pipeline.storage import read_file

SUMMARY_FILE = "summary.json"
SET_ASIDE_FILE = "set_aside.csv"


class SourceSummary(BaseModel):
    """One log or table. Rows read equal rows used plus rows set aside."""

    files: int
    rows_read: int
    rows_used: int
    set_aside: dict[str, int]  # by reason


class SplitSummary(BaseModel):
    impressions: int
    clicks: int
    users: int
    first_time: int | None
    last_time: int | None
    empty_histories: int  # impressions with no earlier event
    new_users: int  # impressions whose user is not in the training split
    new_items: int  # impressions whose item is not in the training split
    empty_values: dict[str, int]  # impressions with no value, by feature


class PeriodSummary(BaseModel):
    """One of the three periods of an objective besides the main one."""

    impressions: int
    outcomes: int
    unheralded: int  # outcomes without the one that they are to follow
    rate: float  # by the rows' weights
    first_time: int | None
    last_time: int | None


class JoinSummary(BaseModel):
    """How a table of outcomes found its impressions."""

    by_id: bool
    delays: dict[int, int]  # by the next power of two of the seconds


class Habits(BaseModel):
    """Each number is the longest gap, in milliseconds, between two rows of one user that..."""

    page_gap: int  # ...belong to one request
    repeat_window: int  # ...are one impression, if they name one item
    click_window: int = 0  # ...are an impression and its click, if they name one item
    late_click_window: int = 0  # ...belong to one request, if the later is a click
    ties_are_apart: bool = False  # times are so coarse that a skip and a click may share one


class Leak(BaseModel):
    """A feature that tells what no request can know."""

    feature: str
    message: str
    days: list[date] = []  # if it leaks on only a few


class DaySummary(BaseModel):
    impressions: int
    clicks: int
    users: int
    click_rate_error: float  # standard error over users
    is_whole: bool  # the log's first day may not be, nor its last
    digest: int

    @property
    def click_rate(self) -> float:
        return self.clicks / self.impressions


class Summary(BaseModel):
    """Top-level figures cover the impressions used; sampled negatives count only in `splits`."""

    impressions: int
    clicks: int
    users: int
    items: int
    first_time: int
    last_time: int
    skipped_rows: int  # rows of the impression log that were set aside, for any reason
    events: int
    clock_step: int
    clock_phase: int
    sources: dict[
        str, SourceSummary
    ]  # impressions, behaviors, items, users, outcomes, outcomes/<name>
    splits: dict[str, SplitSummary]  # train, validation, test
    join_shares: dict[str, float]  # impressions that find their row, by table (items, users)
    session_lengths: dict[int, int]  # sessions by their number of events, the last bin open
    event_gaps: dict[int, int]  # gaps between a user's events, by floor(log2(1 + seconds))
    notes: list[str]  # things worth knowing that do not stop a run
    # Format 1 has none of these.
    habits: Habits | None = None
    pages: int = 0  # requests of several rows
    in_pages: int = 0  # their impressions
    same_moment: Literal["by request", "looking ahead"] | None = None
    features_from_events: list[str] = []
    leaks: list[Leak] = []
    joins: dict[str, JoinSummary] = {}  # by source
    objectives: dict[str, dict[str, PeriodSummary]] = {}  # by name and split
    vector_sizes: dict[str, int] = {}
    time_zone: str = "UTC"
    days: dict[date, DaySummary] = {}
    held_back: list[date] = []  # days that the data gate refused in earlier runs

    def day_at(self, time: int) -> date:
        return datetime.fromtimestamp(time // 1000, ZoneInfo(self.time_zone)).date()

    @classmethod
    def read(cls, folder: str | Path) -> Self:
        return cls.model_validate_json(read_file(folder, SUMMARY_FILE))


def resized_vectors(model_config: Config, model_data: Summary, data: Summary) -> list[str]:
    """Those that a caller sends, and that no longer have the size that a model was trained on."""
    sent = (name for name in model_config.vectors if model_config.features[name].of != "item")
    return [name for name in sent if model_data.vector_sizes[name] != data.vector_sizes.get(name)]
