"""Proposes a config from the first rows of a log and its tables."""

import os
import re
import textwrap
from pathlib import Path
from typing import Any

import polars as pl

from pipeline.config.features import MAX_FEATURES
from pipeline.errors import ConfigError
from pipeline.ingestion.reading.layout import plain
from pipeline.onboarding.draft import (
    Draft,
    choose_events,
    find_keys,
    find_labels,
    find_outcome_keys,
    settle_spellings,
)
from pipeline.onboarding.features import (
    describe,
    feature_name,
    named_as_reaction,
    no_caller_has,
    typed,
)
from pipeline.onboarding.folder import sort_folder
from pipeline.onboarding.leaks import LogSample
from pipeline.onboarding.optional_roles import optional_roles
from pipeline.onboarding.roles import LIKELY_NAMES, find_roles
from pipeline.onboarding.samples import take_sample
from pipeline.onboarding.writing import Proposal, comment, inline, relative_path

_HISTORY_FEATURES = 3  # each one widens every event


def propose_config(
    log: str,
    given: dict[str, str | None],
    config_path: Path,
    overrides: dict[str, str],
    header: list[str] | None = None,
) -> Proposal:
    """`given` has other sources' paths, and `overrides` roles' columns.

    `log` may be a folder that also holds the tables.
    """
    paths: dict[str, str] = {"impressions": log}
    notes: list[str] = []
    if os.path.isdir(log) and not header:
        paths, notes = sort_folder(log, overrides, config_path)
    paths |= {source: path for source, path in given.items() if path}
    likely = [*overrides.values(), *LIKELY_NAMES]
    samples = {
        source: take_sample(
            path, f"data.{source}", likely, header if source == "impressions" else None
        )
        for source, path in paths.items()
    }
    overrides = overrides | ({"label": "none"} if "outcomes" in samples else {})
    draft = Draft(samples, find_roles(samples["impressions"], overrides), notes)
    find_keys(draft)
    labels = find_labels(draft)
    draft.roles |= optional_roles(samples["impressions"], draft.roles, labels)
    find_outcome_keys(draft)
    choose_events(draft, labels)
    settle_spellings(draft)
    log_sample = LogSample(samples["impressions"].rows, draft.roles, labels)
    for source in ("items", "users", "impressions"):
        if source in samples:
            _add_features(draft, source, log_sample)
    _choose_history_features(draft)
    left_out = [f"Left out {', '.join(names)}: {why}." for why, names in draft.left_out.items()]
    name = re.sub(r"[^A-Za-z0-9]+", "-", Path(log).absolute().name.split(".")[0]).strip("-")
    return Proposal(_text(name[:60] or "ranker", draft, left_out, config_path), notes + left_out)


def _add_features(draft: Draft, source: str, log: LogSample) -> None:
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
        if (
            (is_log and (reason := log.giveaway(values, owner)))
            or (
                owner != "context"
                and (reason := log.total(read, _ids(draft, source, owner), owner))
            )
            or (is_log and owner == "context" and (reason := no_caller_has(values)))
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


def _ids(draft: Draft, source: str, role: str) -> pl.Series:
    sample = draft.samples[source]
    column = draft.own_columns.get(source, {}).get(role) or draft.roles[role]
    return sample.rows[sample.layout.find(column) or column]


def _choose_history_features(draft: Draft) -> None:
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
    broadest = sorted(chosen, key=lambda name: draft.variety[name])[:1]  # finds similar events
    draft.features = {name: categories[name] for name in broadest} | draft.features


def _text(name: str, draft: Draft, left_out: list[str], config_path: Path) -> str:
    lines = [
        "# Proposed by `dinflow init` from the first rows. `dinflow check` reads all of them.",
        f"name: {inline(name)}",
        "data:  # paths are relative to this file",
    ]
    sources: dict[str, Any] = {}
    for source, sample in draft.samples.items():
        path, own = relative_path(sample.path, config_path), draft.own_columns.get(source)
        more = sample.options | ({"columns": own} if own else {})
        sources[source] = {"path": path} | more if more else path
    outcomes = sources.pop("outcomes", None)
    lines += [f"  {source}: {inline(settings)}" for source, settings in sources.items()]
    lines.append(f"  columns: {inline(draft.roles)}")
    lines += [f"  {key}: {inline(value)}  # {why}" for key, (value, why) in draft.settings.items()]
    lines.append("  time_zone: UTC  # of times that name none")
    if outcomes:
        lines.append("objectives:  # an outcome counts if it comes within the window")
        lines.append(f"  click: {inline({'events': outcomes, 'window': draft.window})}")
    lines += [
        "# A feature must be known before the item is shown. A category unless it has a `type`;",
        "# with `in_history: false`, an item feature describes candidates but not events.",
        "# The first that describes events is the category by which similar ones are found.",
        "features:" if draft.features else "features: {}",
        *(f"  {inline(name)}: {inline(feature)}" for name, feature in draft.features.items()),
        *(comment(line) for note in left_out for line in textwrap.wrap(note, 98)),
        "model: {kind: dsin}  # base, din, dsin, dien or bst",
    ]
    return "\n".join(lines) + "\n"
