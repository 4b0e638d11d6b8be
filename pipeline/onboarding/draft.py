"""A config in the making, and the guesses at how its logs are read."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from pipeline.config.data import NO_USER, Data, Positive
from pipeline.errors import ConfigError, DataError
from pipeline.ingestion.ids import is_placeholder
from pipeline.ingestion.reading.layout import plain
from pipeline.ingestion.reading.numbers import parse_labels
from pipeline.ingestion.reading.rows import POINT_ZERO
from pipeline.ingestion.reading.times import TimeFormat, settle_format
from pipeline.onboarding.optional_roles import anonymous_ids, named_like
from pipeline.onboarding.outcomes import labels_and_window
from pipeline.onboarding.roles import guess_column, positive_rule
from pipeline.onboarding.samples import Sample
from pipeline.onboarding.writing import inline

_KEYS = {"behaviors": ("user", "item", "time"), "items": ("item",), "users": ("user",)}
_MANY, _LONG_HISTORY = 0.25, 2000  # a share of the rows, and events
_NEGATIVES = 4


@dataclass
class Draft:
    samples: dict[str, Sample]
    roles: dict[str, str]
    notes: list[str]
    own_columns: dict[str, dict[str, str | None]] = field(default_factory=dict)  # by source
    settings: dict[str, tuple[Any, str]] = field(default_factory=dict)  # of `data`, each with why
    window: str | None = None  # of a table of outcomes
    features: dict[str, dict[str, Any]] = field(default_factory=dict)
    variety: dict[str, int] = field(default_factory=dict)  # distinct values, by feature
    left_out: dict[str, list[str]] = field(default_factory=dict)  # columns, by reason


def find_keys(draft: Draft) -> None:
    for source in draft.samples.keys() & _KEYS.keys():
        sample, own = draft.samples[source], draft.own_columns.setdefault(source, {})
        for role in _KEYS[source]:
            column = guess_column(sample, role, draft.roles[role])
            if column is None and source != "behaviors":
                column = sample.layout.find("id")
            if column is None and (source, role) != ("behaviors", "item"):
                raise ConfigError(
                    f"--{source}: cannot tell which column of {sample.layout.path} is the {role}. "
                    f"Name it {draft.roles[role]!r}, as the log does. "
                    f"Its columns are {', '.join(sample.rows.columns)}."
                )
            if column is None or plain(column) != plain(draft.roles[role]):
                own[role] = column


def find_labels(draft: Draft) -> pl.Series | None:
    if outcomes := draft.samples.get("outcomes"):
        labels, draft.window = labels_and_window(outcomes, draft.samples["impressions"])
        draft.notes.append(
            f"Took the labels from {outcomes.path}, within {draft.window}; check it."
        )
        return labels
    if "label" not in draft.roles:
        draft.settings["negatives"] = _NEGATIVES, "every row is a click, so these are sampled"
        draft.notes.append(
            f"With no label, every row counts as a click and gets {_NEGATIVES} sampled negatives. "
            "If some column is the label, name it with --label-column."
        )
        return None
    values = draft.samples["impressions"].rows[draft.roles["label"]]
    if rule := positive_rule(values):
        draft.settings["positive"] = rule, "a guess at what counts as a click"
        draft.notes.append(f"Guessed that a click is {values.name} with {inline(rule)}; check it.")
    return parse_labels(values, Positive(**rule) if rule else None, None)


def find_outcome_keys(draft: Draft) -> None:
    if not (outcomes := draft.samples.get("outcomes")):
        return
    columns = {role: guess_column(outcomes, role, draft.roles[role]) for role in _KEYS["behaviors"]}
    if "impression" in draft.roles:
        columns["impression"] = next((v.name for v in named_like(outcomes, "impression")), None)
    differing = {r: c for r, c in columns.items() if c and plain(c) != plain(draft.roles[r])}
    draft.own_columns["outcomes"] = dict(differing)


def choose_events(draft: Draft, labels: pl.Series | None) -> None:
    """What histories hold. A rare label must not leave them empty."""
    log, (positive, _) = draft.samples["impressions"], draft.settings.get("positive", ((), ""))
    if "behaviors" in draft.samples:
        draft.roles.pop("history", None)
    elif "values" in positive and log.rows[draft.roles["label"]].n_unique() > 2:
        draft.samples["behaviors"], draft.roles["kind"] = log, draft.roles["label"]
        draft.roles.pop("history", None)
        draft.settings["event_kinds"] = True, "every kind of row is an event of the histories"
    elif "history" not in draft.roles and labels is not None:
        draft.settings["event_kinds"] = True, "skips are events too, and callers must send them"
        users = log.rows[draft.roles["user"]]
        sizes = users.filter(~is_placeholder(users, anonymous_ids(users))).unique_counts()
        if sizes.filter(sizes > Data.model_fields["max_events"].default).sum() > _MANY * len(users):
            draft.settings["max_events"] = _LONG_HISTORY, "many histories are long"


def settle_spellings(draft: Draft) -> None:
    """Writes down what a later file could otherwise change."""
    log = draft.samples["impressions"]
    if (anonymous := anonymous_ids(log.rows[draft.roles["user"]])) != NO_USER:
        draft.settings["anonymous"] = anonymous, "these ids seem to mean logged out"
    ids = (
        sample.rows[column]
        for sample in draft.samples.values()
        for role in ("user", "item")
        if (column := guess_column(sample, role, draft.roles[role]))
    )
    if any(values.str.contains(POINT_ZERO).any() for values in ids):
        draft.settings["float_ids"] = True, "some ids are written as 7.0, which is taken for 7"
    for source in draft.samples.keys() - {"items", "users"}:
        sample = draft.samples[source]
        if column := guess_column(sample, "time", draft.roles["time"]):
            with suppress(DataError):  # which the check of the written config raises again
                times = sample.rows[column].cast(pl.String)
                order = settle_format(times, TimeFormat(), sample.path, "").format
                sample.options.update({"time_format": order} if order != "auto" else {})
