"""Guesses the roles that a log can do without. None of them is an input of the model."""

from collections.abc import Iterator

import polars as pl

from pipeline.config.data import NO_USER
from pipeline.ingestion.ids import is_placeholder
from pipeline.ingestion.reading.numbers import parse_labels, parse_numbers
from pipeline.onboarding.roles import is_binary, squeezed
from pipeline.onboarding.samples import Sample

_NAMES = {
    "impression": ["impression_id", "imp_id", "impression", "row_id", "exposure_id"],
    "request": ["request_id", "req_id", "page_view_id", "slate_id", "search_id", "impression_id"],
    "visitor": ["visitor_id", "cookie_id", "cookie", "anonymous_id", "device_id", "session_id"],
    "weight": ["sample_weight", "sampling_weight", "row_weight", "importance_weight"],
    "position": [
        "position",
        "pos",
        "slot",
        "rank",
        "display_position",
        "list_position",
        "show_pos",
    ],
    "baseline": ["old_score", "model_score", "pctr", "predicted_ctr", "prediction", "score"],
    "history": ["is_click", "clicked", "click", "clk", "is_clicked"],
}
_NUMERIC_PLACEHOLDERS = ["0", "-1"]


def optional_roles(log: Sample, roles: dict[str, str], labels: pl.Series | None) -> dict[str, str]:
    """`labels` are None for a log of positives."""
    found: dict[str, str] = {}
    users = log.rows[roles["user"]]
    has_strangers = is_placeholder(users.fill_null(""), anonymous_ids(users)).any()

    def fits(role: str, values: pl.Series) -> bool:
        match role:
            case "impression":
                return values.n_unique() > 0.9 * len(values)
            case "visitor":
                return has_strangers
            case "weight":
                return _is_numeric(values)
            case "position":
                return (
                    _is_numeric(values) and (parse_numbers(values, None).drop_nans() % 1 == 0).all()
                )
            case "baseline":
                return _is_numeric(values) and labels is not None
            case "history":
                return labels is not None and _is_commoner(values, labels)
        return True

    for role in _NAMES:
        free = (
            v for v in named_like(log, role) if v.name not in {*roles.values(), *found.values()}
        )
        if fitting := [values.name for values in free if fits(role, values)]:
            found[role] = fitting[0]
    return found


def named_like(sample: Sample, role: str) -> Iterator[pl.Series]:
    """The likeliest first."""
    columns = {squeezed(values.name): values for values in sample.rows}
    return (columns[name] for name in map(squeezed, _NAMES[role]) if name in columns)


def anonymous_ids(users: pl.Series) -> list[str]:
    """The usual ones, and a number such as 0 if it has far more rows than any other user."""
    top = users.drop_nulls().alias("id").value_counts(sort=True).head(2).rows()
    if len(top) == 2 and top[0][0] in _NUMERIC_PLACEHOLDERS and top[0][1] > 10 * top[1][1]:
        return [*NO_USER, top[0][0]]
    return NO_USER


def _is_numeric(values: pl.Series) -> bool:
    return not parse_numbers(values, None).has_nulls()


def _is_commoner(values: pl.Series, labels: pl.Series) -> bool:
    return is_binary(values) and parse_labels(values, None, None).sum() > labels.sum()
