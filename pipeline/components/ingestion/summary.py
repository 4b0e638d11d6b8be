"""What ingestion understood of the data: read by `dinflow check`, the data gate and the report."""

from pathlib import Path
from typing import Self

from pydantic import BaseModel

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
    sources: dict[str, SourceSummary]  # impressions, behaviors, items, users
    splits: dict[str, SplitSummary]  # train, validation, test
    join_shares: dict[str, float]  # impressions that find their row, by table (items, users)
    session_lengths: dict[int, int]  # sessions by their number of events, the last bin open
    event_gaps: dict[int, int]  # gaps between a user's events, by floor(log2(1 + seconds))
    notes: list[str]  # things worth knowing that do not stop a run

    @classmethod
    def read(cls, folder: str | Path) -> Self:
        return cls.model_validate_json(read_file(folder, SUMMARY_FILE))
