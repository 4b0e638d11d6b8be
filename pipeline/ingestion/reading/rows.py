"""Types a chunk of text, and separates its bad rows."""

from dataclasses import dataclass

import polars as pl

from pipeline.config import Config
from pipeline.errors import DataError
from pipeline.ingestion.reading.layout import MALFORMED, ROW, Layout
from pipeline.ingestion.reading.numbers import (
    ambiguous_numbers,
    parse_labels,
    parse_numbers,
)
from pipeline.ingestion.reading.times import TimeFormat, parse_times
from pipeline.ingestion.reading.vectors import parse_vectors
from pipeline.records import MAX_LIST_LENGTH
from pipeline.slots import NO_POSITION

MAX_FIELD_BYTES = 4096
CLICKED_AT = "clicked_at"  # a column of the service's log, beside the label
FILE = "file"  # the number of a row's file
ID_ROLES, POINT_ZERO = ("user", "item", "impression"), r"^(\d+)\.0+$"
BAD_TIME, BAD_LABEL, BAD_ROW = "unreadable time", "unreadable label", "malformed row"


@dataclass(frozen=True)
class InputFile:
    """A file, and all that is needed to read it."""

    source: str  # impressions, behaviors, outcomes, items or users
    number: int
    layout: Layout
    times: TimeFormat
    decimal: str | None
    is_served: bool = False  # from the service's own log


def column_of(feature: str) -> str:
    """A feature's column in frames, where it must not collide with ours."""
    return f"feature/{feature}"


def number_columns(config: Config) -> list[str]:
    features = [name for name, feature in config.features.items() if feature.is_number]
    return [*map(column_of, features), "baseline", "weight"]


def type_rows(
    chunk: pl.DataFrame, file: InputFile, config: Config
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The good rows, and the file, row, reason and value of the bad ones.

    In good rows a missing category is empty and a missing number is NaN.
    """
    typed = {}
    checks = [(chunk[MALFORMED].is_not_null(), BAD_ROW, chunk[MALFORMED])]
    for name, spelling in file.layout.columns.items():
        values = chunk[name]
        # In a log, a row with no user is a logged-out one.
        if name in ("item", "time", "label") or (name, file.source) == ("user", "users"):
            checks.append((values.is_null(), f"no {name}", values))
        if name == "time":
            typed[name] = parse_times(values, file.times)
            checks.append((typed[name].is_null(), BAD_TIME, values))
        elif name == "label":
            positive = None if file.is_served else config.data.positive
            typed[name] = parse_labels(values, positive, file.decimal)
            checks.append((typed[name].is_null(), BAD_LABEL, values))
        elif name == "history" or name.startswith("label/"):
            typed[name] = parse_labels(values.fill_null("0"), None, None)
            checks.append((typed[name].is_null(), f"{spelling} is neither 0 nor 1", values))
        elif name == CLICKED_AT:
            typed[name] = values.cast(pl.Int64)
        elif name == "position":
            typed[name] = _positions(values)
            checks.append((typed[name].is_null(), f"{spelling} is not a whole number", values))
        elif name in file.layout.vectors:
            typed[name] = parse_vectors(values, file.layout.vectors[name])
            texts = values if values.dtype == pl.String else typed[name]
            checks.append((typed[name].is_null(), f"{spelling} is not a list of numbers", texts))
        elif name in number_columns(config):
            _refuse_ambiguous(chunk, name, file)
            typed[name] = parse_numbers(values, file.decimal).cast(pl.Float32)
            checks.append((typed[name].is_null(), f"{spelling} is not a number", values))
            if name == "weight":
                is_positive = (typed[name].fill_nan(None) > 0).fill_null(False)
                checks.append((~is_positive, f"{spelling} is not above 0", values))
        else:
            _check_limits(chunk, name, file.layout)
            typed[name] = values.fill_null("")
            if config.data.float_ids and name in ID_ROLES:
                typed[name] = typed[name].str.replace(POINT_ZERO, "$1")
    for label in config.labels if file.source == "impressions" else ():
        typed.setdefault(label.key, pl.repeat(1, len(chunk), dtype=pl.Int8, eager=True))
    number = chunk[FILE] if FILE in chunk else pl.lit(file.number, pl.Int32).alias(FILE)
    rows = pl.DataFrame(typed).with_columns(number, chunk[ROW])
    bad, is_bad = [], pl.repeat(False, len(chunk), eager=True)
    for failed, reason, values in checks:
        first = failed & ~is_bad
        bad.append(bad_rows(rows.select(FILE, ROW).filter(first), reason, values.filter(first)))
        is_bad |= failed
    return rows.filter(~is_bad), pl.concat(bad)


def _positions(texts: pl.Series) -> pl.Series:
    """Null for what is no whole number. A negative one stands for none, as an empty one does."""
    numbers = parse_numbers(texts, None).fill_nan(NO_POSITION)
    return numbers.clip(NO_POSITION).cast(pl.Int32, strict=False).set(numbers % 1 != 0, None)


def bad_rows(rows: pl.DataFrame, reason: str, values: pl.Series) -> pl.DataFrame:
    return rows.select(FILE, ROW).with_columns(
        reason=pl.lit(reason), value=values.cast(pl.String).fill_null("").str.head(200)
    )


def _refuse_ambiguous(chunk: pl.DataFrame, name: str, file: InputFile) -> None:
    if file.decimal is None:
        layout = file.layout
        for value in ambiguous_numbers(chunk[name], trust_points=layout.separator != ";")[:1]:
            row = chunk.filter(chunk[name] == value)[ROW][0]
            raise DataError(
                f"{layout.path}, row {row}: {layout.columns[name]} is {value!r}, which could hold "
                f"decimals or thousands. Set {layout.key}.decimal to the decimal mark, '.' or ','."
            )


def _check_limits(chunk: pl.DataFrame, name: str, layout: Layout) -> None:
    limits = [(chunk[name].str.len_bytes(), MAX_FIELD_BYTES, "bytes")]
    if separator := layout.list_separators.get(name):
        lengths = chunk[name].str.count_matches(separator, literal=True) + 1
        limits.append((lengths, MAX_LIST_LENGTH, "values"))
    for sizes, limit, unit in limits:
        for index in (sizes > limit).arg_true()[:1]:
            raise DataError(
                f"{layout.path}, row {chunk[ROW][index]}: {layout.columns[name]} holds "
                f"{sizes[index]:,} {unit}, and the limit is {limit:,}. "
                "Shorten it, or leave the column out."
            )
