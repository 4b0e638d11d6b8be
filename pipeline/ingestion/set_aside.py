"""The reasons for which rows are not used, and the file that lists the bad ones."""

from collections import Counter
from dataclasses import dataclass, field

import polars as pl

from pipeline.ingestion.reading.files import create
from pipeline.ingestion.reading.layout import ROW
from pipeline.ingestion.reading.rows import (
    BAD_LABEL,
    BAD_ROW,
    BAD_TIME,
    FILE,
)
from pipeline.ingestion.scratch import Scratch, Stored, load

MAX_LISTED_ROWS = 1_000_000
REPEAT, REPEATED_KEY = "repeat", "repeated key"
CLICK_ROW = "click on an earlier row"
EXCLUDED, TOO_EARLY = "excluded period", "before the training window"
HELD_BACK = "day that the data gate refused"
FAR_TIME = "time far outside the log's span"
NO_IMPRESSION, NO_USER = "no impression within the window", "no user to join clicks by"
WAITING, UNCOVERED = "window still open", "before the outcomes begin"
TOTALS, FORGOTTEN = "row of totals", "forgotten user"
NOT_BAD = {REPEAT, REPEATED_KEY, CLICK_ROW, EXCLUDED, HELD_BACK, TOO_EARLY, TOTALS}
NOT_BAD |= {NO_IMPRESSION, NO_USER, WAITING, UNCOVERED, FORGOTTEN}
_ADVICE = {
    BAD_TIME: " data.time_format says how times are written.",
    BAD_LABEL: " A label is 0/1, true/false or yes/no; data.positive makes one from other values.",
    BAD_ROW: " A row needs one field for each column, or to be one JSON object.",
}


@dataclass
class Ledger:
    """By source: the rows read, and those that are not used."""

    read: Counter[str] = field(default_factory=Counter)
    unused: Counter[tuple[str, str]] = field(default_factory=Counter)  # also by reason
    bad: Stored = field(default_factory=list)

    def set_aside(self, source: str, reason: str, count: int) -> None:
        self.unused[source, reason] += count

    def set_aside_bad(self, source: str, bad: pl.DataFrame, scratch: Scratch) -> None:
        for reason, count in bad["reason"].value_counts().iter_rows():
            self.set_aside(source, reason, count)
        if len(bad):
            self.bad += scratch.store(bad)

    def reasons(self, source: str) -> dict[str, int]:
        return {why: n for (of, why), n in sorted(self.unused.items()) if of == source and n}

    def first_bad_rows(self) -> pl.DataFrame:
        if not self.bad:
            return pl.DataFrame(schema=[FILE, ROW, "reason", "value"])
        return load(self.bad, lambda rows: rows.sort(FILE, ROW).head(MAX_LISTED_ROWS))


def advice(reason: str) -> str:
    return _ADVICE.get(reason, "")


def write_set_aside(path: str, bad: pl.DataFrame, paths: list[str]) -> None:
    """A leading apostrophe keeps a spreadsheet from running a value as a formula."""
    table = bad
    if len(bad):
        table = bad.with_columns(pl.Series(FILE, paths).gather(bad[FILE]))
        table = table.with_columns(pl.col(pl.String).str.replace(r"^(\s*[=+\-@]|[\t\r])", "'$1"))
    with create(path) as file:
        file.write(table.write_csv(quote_style="non_numeric").encode())
