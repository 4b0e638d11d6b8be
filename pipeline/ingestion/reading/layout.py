"""Where a file keeps its columns, and how their names are matched."""

import difflib
import re
from dataclasses import dataclass, field
from functools import cache
from typing import Literal, NamedTuple

from pipeline.errors import DataError

# Every reader yields text columns, with these two beside them.
ROW = "row"  # as a spreadsheet or an editor numbers it
MALFORMED = "malformed"  # the text of a row that could not be split into fields


class Span(NamedTuple):
    """A part of a file, in bytes of text or in row groups of Parquet."""

    start: int
    end: int
    rows_before: int  # those of the header included


@dataclass(frozen=True)
class Layout:
    path: str
    key: str  # the config key that names the file, such as data.items
    format: Literal["delimited", "json", "parquet"]
    names: list[str]
    encoding: str = "utf-8"
    separator: str = ","
    header_lines: int = 0  # lines up to and including the header
    header_text: str = ""  # those lines
    nested: str | None = None  # the JSON key whose records are the rows
    in_folders: dict[str, str] = field(default_factory=dict)  # columns that the path holds
    columns: dict[str, str] = field(default_factory=dict)  # our name for a column -> the file's
    list_separators: dict[str, str] = field(default_factory=dict)  # by our name
    vectors: dict[str, str | None] = field(default_factory=dict)  # the same, with any separator
    span: Span | None = None  # all that is to be read

    @property
    def rows_before(self) -> int:
        return self.span.rows_before if self.span else 0

    def find(self, wanted: str) -> str | None:
        """The file's spelling of a column's name."""
        matches = [name for name in self.names if plain(name) == plain(wanted)]
        matches = matches or [name for name in self.in_folders if plain(name) == plain(wanted)]
        if len(matches) > 1 and self.format != "json":
            if matches.count(wanted) == 1:
                return wanted
            raise DataError(f"{self.path} has {len(matches)} columns named {wanted!r}. Keep one.")
        return matches[0] if matches else None


@cache
def plain(name: str) -> str:
    """A column's name without the differences that do not matter."""
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def missing_column(wanted: str, setting: str, layouts: list[Layout]) -> DataError:
    names = {plain(name): name for layout in layouts for name in layout.names}
    nearest = difflib.get_close_matches(plain(wanted), names, n=1, cutoff=0.5)
    hint = f" Did you mean {names[nearest[0]]!r}?" if nearest else ""
    present = " ".join(
        f"The columns of {layout.path} are {', '.join(n[:60] for n in layout.names[:100])}."
        for layout in layouts
    )
    if layouts[0].format == "delimited" and any(name.strip().isdigit() for name in names):
        present += f" If the file has no header row, list its columns in {layouts[0].key}.header."
    return DataError(f"{setting}: there is no column {wanted!r}.{hint} {present}")
