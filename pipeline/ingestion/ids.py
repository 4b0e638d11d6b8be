"""Keeps one id from standing for strangers, and one user or item from having two."""

from collections.abc import Iterator

import polars as pl

from pipeline.config.data import Data
from pipeline.ingestion.reading.layout import ROW
from pipeline.ingestion.reading.rows import FILE, ID_ROLES, POINT_ZERO
from serving.store.users import user_key

VISITOR, STRANGER = "visitor:", "anonymous:"  # begin the names that logged-out rows get
Spellings = dict[tuple[str, bool], list[tuple[int, str]]]  # by role and `.0`: files and examples


def is_logged_out() -> pl.Expr:
    return pl.col("user").str.starts_with(VISITOR) | is_stranger()


def is_stranger() -> pl.Expr:
    """True for a row that cannot be tied to any other."""
    return pl.col("user").str.starts_with(STRANGER)


def is_placeholder(ids: pl.Series, anonymous: list[str]) -> pl.Series:
    """True for an id that is empty, or one of `anonymous` in any letter case."""
    return ids.str.to_lowercase().is_in(["", *(each.lower() for each in anonymous)])


def with_strangers_named(rows: pl.DataFrame, data: Data) -> pl.DataFrame:
    """A row with no user takes its visitor's name, or else one of its own."""
    if "user" not in rows:
        return rows
    users = rows["user"].unique()
    if missing := users.filter(is_placeholder(users, data.anonymous)).to_list():
        name = pl.format(STRANGER + "{}-{}", FILE, ROW)
        if "visitor" in rows:
            is_known = ~is_placeholder(rows["visitor"], data.anonymous)
            name = pl.when(is_known).then(VISITOR + pl.col("visitor")).otherwise(name)
        rows = rows.with_columns(
            user=pl.when(pl.col("user").is_in(missing)).then(name).otherwise("user")
        )
    return rows.drop("visitor", strict=False)


def without_forgotten(rows: pl.DataFrame, model: str, keys: frozenset[str]) -> pl.DataFrame:
    for role, prefix in (("user", ""), ("visitor", VISITOR)):
        if keys and role in rows:
            ids = [each for each in rows[role].unique() if user_key(model, prefix + each) in keys]
            rows = rows.filter(~pl.col(role).is_in(ids))
    return rows


def find_spellings(rows: pl.DataFrame) -> Spellings:
    """Whether whole numbers come as `1042`, as `1042.0`, or as both."""
    found: Spellings = {}
    for role in (role for role in ID_ROLES if role in rows):
        for as_float, pattern in ((False, r"^\d+$"), (True, POINT_ZERO)):
            matching = rows.select(FILE, role).filter(pl.col(role).str.contains(pattern))
            if len(matching):
                found[role, as_float] = [matching.row(0)]
    return found


def mixed_spellings(spellings: Spellings, paths: list[str]) -> Iterator[str]:
    for role in ID_ROLES:
        if (role, True) in spellings and (role, False) in spellings:
            (file, value), (other_file, other) = (min(spellings[role, f]) for f in (True, False))
            yield (
                f"{paths[file]} has the {role} {value!r}, and "
                f"{paths[other_file]} has {other!r}. If 7.0 is the id 7, set "
                "data.float_ids to true; if they differ, set it to false."
            )
