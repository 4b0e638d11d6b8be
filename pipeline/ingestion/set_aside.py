"""The reasons for which rows are not used, and the file that lists the bad ones."""

import polars as pl

from pipeline.ingestion.reading.files import create
from pipeline.ingestion.reading.layout import ROW
from pipeline.ingestion.reading.rows import (
    BAD_LABEL,
    BAD_ROW,
    BAD_TIME,
    FILE,
    InputFile,
)

REPEAT, REPEATED_KEY = "repeat", "repeated key"
CLICK_ROW = "click on an earlier row"
EXCLUDED, TOO_EARLY = "excluded period", "before the training window"
HELD_BACK = "day that the data gate refused"
FAR_TIME = "time far outside the log's span"
NOT_BAD = (REPEAT, REPEATED_KEY, CLICK_ROW, EXCLUDED, HELD_BACK, TOO_EARLY)
_ADVICE = {
    BAD_TIME: " data.time_format says how times are written.",
    BAD_LABEL: " A label is 0/1, true/false or yes/no; data.positive makes one from other values.",
    BAD_ROW: " A row needs one field for each column, or to be one JSON object.",
}


def advice(reason: str) -> str:
    return _ADVICE.get(reason, "")


def write_set_aside(path: str, bad: pl.DataFrame | None, files: list[InputFile]) -> None:
    """A leading apostrophe keeps a spreadsheet from running a value as a formula."""
    table = pl.DataFrame(schema=[FILE, ROW, "reason", "value"])
    if bad is not None:
        paths = pl.Series(FILE, [file.layout.path for file in files])
        table = bad.with_columns(paths.gather(bad[FILE]))
        table = table.with_columns(pl.col(pl.String).str.replace(r"^(\s*[=+\-@]|[\t\r])", "'$1"))
    with create(path) as file:
        file.write(table.write_csv(quote_style="non_numeric").encode())
