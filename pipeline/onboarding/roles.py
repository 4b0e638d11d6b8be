"""Guesses which column plays each role, and how to make a label."""

import re
from typing import Any

import polars as pl

from pipeline.errors import ConfigError
from pipeline.ingestion.reading.numbers import parse_labels, parse_numbers
from pipeline.ingestion.reading.times import TimeFormat, parse_times
from pipeline.onboarding.samples import Sample, words


def _ids(*nouns: str) -> list[str]:
    return [f"{noun}_id" for noun in nouns] + list(nouns)


# The likeliest name first.
NAMES = {
    "user": [
        *_ids("user", "customer", "visitor", "member", "reviewer", "account", "person", "client"),
        *("uid", "profile_id", "student_id", "cookie_id", "session_id", "session"),
    ],
    "item": [
        *_ids("item", "product", "video", "movie", "adgroup", "ad", "article", "song", "track"),
        *("sku", "asin", "iid", "content_id", "listing_id", "news_id", "book_id"),
        *("object_id", "stock_code", "aid", "business_id", "recipe_id", "artist_id", "isbn"),
    ],
    "time": [
        *("timestamp", "time_ms", "time", "ts", "event_time", "datetime", "unix_review_time"),
        *("shown_at", "created_at", "date"),
    ],
    "label": [
        *("label", "clicked", "is_click", "click", "clk", "is_clicked", "target", "y", "liked"),
        *("rating", "overall", "stars", "event_type", "behavior", "action", "event"),
    ],
}
# These tell a header from a title. Names of labels are also values, as `click` is.
LIKELY_NAMES = [*NAMES["user"], *NAMES["item"], *NAMES["time"]]
_POSITIVE_WORDS = {"click", "clicked", "buy", "purchase", "order", "cart", "like", "fav"}
_POSITIVE_WORDS |= {"addtocart", "add_to_cart", "transaction"}


def squeezed(name: str) -> str:
    """Also without a type, as in RecBole's `user_id:token`."""
    return "".join(words(re.sub(r":(token|float)(_seq)?$", "", name)))


def guess_column(sample: Sample, role: str, usual: str | None = None) -> str | None:
    """The column with the likeliest name; `usual` is what the impression log calls it."""
    present = {squeezed(name): name for name in reversed(sample.rows.columns)}
    likely = map(squeezed, [*([usual] if usual else []), *NAMES[role]])
    names = [present[name] for name in likely if name in present]
    if role == "time":
        # Of a date and a timestamp, the finer one orders the events.
        timed = [name for name in sample.rows.columns if _named_like_a_time(name)]
        names += [name for name in timed if holds_times(sample.rows[name])]
        if not names:
            others = (v for v in sample.rows if not squeezed(v.name).endswith(("id", "code")))
            names = [values.name for values in others if holds_times(values)]
        return max(names, key=lambda name: sample.rows[name].n_unique(), default=None)
    if role == "label":
        names += [values.name for values in sample.rows if _holds_verdicts(values)]
    else:  # such as `anon_user_id`
        endings = tuple(squeezed(name) for name in NAMES[role] if name.endswith("_id"))
        names += [name for key, name in sorted(present.items()) if key.endswith(endings)]
    return next(iter(names), None)


def _holds_verdicts(values: pl.Series) -> bool:
    """Likes and dislikes, stars, or kinds of event, under any name."""
    distinct = {value.lower().removesuffix(".0") for value in values.drop_nulls().unique()[:9]}
    if squeezed(values.name) == "score":
        return len(distinct) > 2 and distinct <= set("12345")
    is_kinds = squeezed(values.name).endswith("type") and any(map(_is_positive_word, distinct))
    return (is_kinds and len(distinct) > 1) or distinct == {"1", "-1"}


def _is_positive_word(value: str) -> bool:
    return value.lower().removesuffix("s") in _POSITIVE_WORDS


def _named_like_a_time(name: str) -> bool:
    return bool({"time", "timestamp", "ts", "at", "date", "dt"} & set(words(name)))


def holds_times(values: pl.Series) -> bool:
    values = values.drop_nulls().head(200)
    return parse_times(values, TimeFormat()).count() > 0.9 * len(values)


def is_binary(values: pl.Series) -> bool:
    labels = parse_labels(values, None, None)
    return labels.count() > 0.9 * len(values) and labels.drop_nulls().n_unique() == 2


def find_roles(log: Sample, overrides: dict[str, str]) -> dict[str, str]:
    """With no `label`, the log holds positives only."""
    roles = {}
    for role in NAMES:
        given = overrides.get(role)
        if role == "label" and given == "none":
            continue
        column = log.layout.find(given) if given else guess_column(log, role)
        if column in log.rows.columns:
            roles[role] = str(column)
        elif given:
            raise _unknown(log, role, f"There is no column {given!r}")
        elif role != "label":
            raise _unknown(log, role, f"Cannot tell which column is the {role}")
        elif flags := [values.name for values in log.rows if is_binary(values)]:
            doubt = f"Cannot tell whether the label is {' or '.join(flags)} (or `none`)"
            raise _unknown(log, role, doubt)
    return roles


def _unknown(log: Sample, role: str, problem: str) -> ConfigError:
    if log.layout.format == "delimited" and any(map(str.isdigit, log.layout.names)):
        return ConfigError(
            f"{log.layout.path} seems to have no header: its first row is "
            f"{', '.join(log.layout.names)}. Name its columns, as in --header user,item,label,time."
        )
    return ConfigError(
        f"{problem}. Name it with --{role}-column. "
        f"The columns of {log.layout.path} are {', '.join(log.rows.columns)}."
    )


def positive_rule(values: pl.Series) -> dict[str, Any] | None:
    """`data.positive` for a label column, or None when it holds clicks already."""
    values = values.drop_nulls()
    if parse_labels(values, None, None).count() >= 0.9 * len(values):
        return None
    numbers = parse_numbers(values, None).drop_nulls().drop_nans().sort()
    if len(numbers) > 0.9 * len(values):
        if numbers[0] == -1 and numbers[-1] == 1:
            return {"at_least": 1}
        if 0 <= numbers[0] < 4 <= numbers[-1] <= 5:
            return {"at_least": 4}
        above_lowest = numbers.filter(numbers > numbers[0]).append(numbers[-1:])
        return {"at_least": max(numbers[len(numbers) // 2], above_lowest[0])}
    common = values.unique().sort()
    if positives := [value for value in common if _is_positive_word(value)]:
        if len(positives) == len(common) > 1:  # among clicks, carts and orders, clicks are the rest
            positives.remove(values.mode().sort()[0])
        return {"values": positives}
    raise ConfigError(
        f"Cannot tell which values of {values.name!r} are clicks ({', '.join(common[:8])}). "
        "Name another column with --label-column, or `none` for a log of positives only."
    )
