"""Proposes a config from the first rows of a log and its tables."""

import os
import re
import textwrap
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from pipeline.config.data import Positive
from pipeline.config.features import MAX_FEATURES
from pipeline.errors import ConfigError
from pipeline.ingestion.reading.layout import plain
from pipeline.ingestion.reading.numbers import parse_labels
from pipeline.onboarding.features import describe, feature_name, named_as_reaction, typed
from pipeline.onboarding.folder import sort_folder
from pipeline.onboarding.leaks import LogSample
from pipeline.onboarding.roles import LIKELY_NAMES, find_roles, guess_column, positive_rule
from pipeline.onboarding.samples import Sample, take_sample
from pipeline.onboarding.writing import Proposal, comment, inline, relative_path

_KEYS = {"behaviors": ("user", "item", "time"), "items": ("item",), "users": ("user",)}
_HISTORY_FEATURES = 3  # each one widens every event
_NEGATIVES = 4


@dataclass
class _Draft:
    samples: dict[str, Sample]
    roles: dict[str, str]
    notes: list[str]
    own_columns: dict[str, dict[str, str | None]] = field(default_factory=dict)  # by source
    positive: dict[str, Any] | None = None
    features: dict[str, dict[str, Any]] = field(default_factory=dict)
    variety: dict[str, int] = field(default_factory=dict)  # distinct values, by feature
    left_out: dict[str, list[str]] = field(default_factory=dict)  # columns, by reason


def propose_config(
    log: str,
    items: str | None,
    users: str | None,
    behaviors: str | None,
    config_path: Path,
    overrides: dict[str, str],
) -> Proposal:
    """`overrides` maps roles to columns. `log` may be a folder that also holds the tables."""
    paths: dict[str, str] = {"impressions": log}
    notes: list[str] = []
    if os.path.isdir(log):
        paths, notes = sort_folder(log, overrides, config_path)
    given = {"behaviors": behaviors, "items": items, "users": users}
    paths |= {source: path for source, path in given.items() if path}
    likely = [*overrides.values(), *LIKELY_NAMES]
    samples = {
        source: take_sample(path, f"data.{source}", likely) for source, path in paths.items()
    }
    draft = _Draft(samples, find_roles(samples["impressions"], overrides), notes)
    _find_keys(draft)
    log_sample = LogSample(samples["impressions"].rows, draft.roles, _find_labels(draft))
    for source in ("items", "users", "impressions"):
        if source in samples:
            _add_features(draft, source, log_sample)
    _choose_history_features(draft)
    left_out = [f"Left out {', '.join(names)}: {why}." for why, names in draft.left_out.items()]
    name = re.sub(r"[^A-Za-z0-9]+", "-", Path(log).absolute().name.split(".")[0]).strip("-")
    return Proposal(_text(name[:60] or "ranker", draft, left_out, config_path), notes + left_out)


def _find_keys(draft: _Draft) -> None:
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


def _find_labels(draft: _Draft) -> pl.Series | None:
    if "label" not in draft.roles:
        draft.notes.append(
            f"With no label, every row counts as a click and gets {_NEGATIVES} sampled negatives. "
            "If some column is the label, name it with --label-column."
        )
        return None
    values = draft.samples["impressions"].rows[draft.roles["label"]]
    if rule := positive_rule(values):
        draft.positive = rule
        draft.notes.append(f"Guessed that a click is {values.name} with {inline(rule)}; check it.")
    return parse_labels(values, Positive(**rule) if rule else None, None)


def _add_features(draft: _Draft, source: str, log: LogSample) -> None:
    rows, is_log = draft.samples[source].rows, source == "impressions"
    roles = [*draft.roles.values(), *draft.own_columns.get(source, {}).values()]
    used = [feature.get("column", name) for name, feature in draft.features.items()]
    skipped = {plain(column) for column in roles + used * is_log if column}
    for values in rows:
        if plain(values.name) in skipped:
            continue
        settings = describe(values)
        read = typed(values, settings) if isinstance(settings, dict) else values
        owner = log.owner_of(values, read) if is_log else source.removesuffix("s")
        if (is_log and (reason := log.giveaway(values, owner))) or (
            owner != "context" and (reason := log.total(read, _ids(draft, source, owner), owner))
        ):
            settings = reason
        elif source != "users" and named_as_reaction(values.name):
            settings = "named like a reaction, which is known only after the impression"
        elif len(draft.features) == MAX_FEATURES:
            settings = f"a config holds at most {MAX_FEATURES} features"
        if isinstance(settings, str):
            draft.left_out.setdefault(settings, []).append(values.name)
            continue
        name = feature_name(values.name, owner, draft.features)
        column = {} if name == values.name.strip() else {"column": values.name.strip()}
        draft.features[name] = {"of": owner, **settings, **column}
        draft.variety[name] = values.n_unique()


def _ids(draft: _Draft, source: str, role: str) -> pl.Series:
    sample = draft.samples[source]
    column = draft.own_columns.get(source, {}).get(role) or draft.roles[role]
    return sample.rows[sample.layout.find(column) or column]


def _choose_history_features(draft: _Draft) -> None:
    categories = {n: f for n, f in draft.features.items() if f["of"] == "item" and "type" not in f}
    chosen = sorted(categories, key=lambda name: -draft.variety[name])[:_HISTORY_FEATURES]
    if "item" in (own := draft.own_columns.get("behaviors", {})) and own["item"] is None:
        behaviors, chosen = draft.samples["behaviors"].layout, []
        for name, feature in categories.items():
            column = feature.get("column", name)
            if behaviors.find(column):
                chosen.append(name)
            elif short := behaviors.find(re.sub(r"(?i)_?id$", "", column)):
                chosen.append(name)
                own[name] = short
        if not chosen:
            raise ConfigError(
                f"--behaviors: {behaviors.path} has neither the item's id nor an item feature. "
                f"Its columns are {', '.join(behaviors.names)}."
            )
    for name in categories.keys() - set(chosen):
        categories[name]["in_history"] = False


def _text(name: str, draft: _Draft, left_out: list[str], config_path: Path) -> str:
    lines = [
        "# Proposed by `dinflow init` from the first rows. `dinflow check` reads all of them.",
        f"name: {inline(name)}",
        "data:  # paths are relative to this file",
    ]
    for source, sample in draft.samples.items():
        path, own = relative_path(sample.path, config_path), draft.own_columns.get(source)
        lines.append(f"  {source}: {inline({'path': path, 'columns': own} if own else path)}")
    lines.append(f"  columns: {inline(draft.roles)}")
    if draft.positive:
        lines.append(f"  positive: {inline(draft.positive)}  # a guess at what counts as a click")
    if "label" not in draft.roles:
        lines.append(f"  negatives: {_NEGATIVES}  # every row is a click, so these are sampled")
    lines += [
        "  time_zone: UTC  # of times that name none",
        "# A feature must be known before the item is shown. A category unless `type: number`;",
        "# with `in_history: false`, an item feature describes candidates but not events.",
        "features:" if draft.features else "features: {}",
        *(f"  {inline(name)}: {inline(feature)}" for name, feature in draft.features.items()),
        *(comment(line) for note in left_out for line in textwrap.wrap(note, 98)),
        "model: {kind: dsin}  # base, din or dsin",
    ]
    return "\n".join(lines) + "\n"
