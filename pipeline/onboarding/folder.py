"""Tells a log from its tables, in a folder that holds them side by side."""

import os
import re
from dataclasses import replace
from pathlib import Path

from pipeline.errors import ConfigError, DataError
from pipeline.ingestion.reading.files import list_files
from pipeline.onboarding.features import describe
from pipeline.onboarding.outcomes import holds_outcomes, named_as_outcomes
from pipeline.onboarding.roles import LIKELY_NAMES, guess_column, squeezed
from pipeline.onboarding.samples import Sample, take_sample

_NOT_DATA = re.compile(r"(readme|license|licence|notice)|.*\.(ya?ml|md|py|ipynb|html|pdf)$", re.I)
_OF_A_RUN = re.compile(r"(^|/)runs/(pipelines|serving)/")


def sort_folder(
    folder: str, overrides: dict[str, str], config_path: Path
) -> tuple[dict[str, str], list[str]]:
    """The path of the impressions and of any tables, and notes on the files left out."""
    holds_config = config_path.resolve().is_relative_to(Path(folder).resolve())  # and so its runs
    everything = list_files(folder, "LOG")
    likely = [*overrides.values(), *LIKELY_NAMES]
    alike: dict[str, list[str]] = {}  # files whose names differ only in their digits
    for path in everything:
        if not (_NOT_DATA.match(os.path.basename(path)) or _OF_A_RUN.search(path[len(folder) :])):
            alike.setdefault(re.sub(r"\d+", "0", path), []).append(path)
    groups: dict[frozenset[str], tuple[Sample, list[str]]] = {}
    notes = []
    for paths in alike.values():
        try:
            sample = take_sample(max(paths, key=everything.__getitem__), "LOG", likely)
        except DataError as error:
            notes.append(f"Left out a file. {error}")
            continue
        columns = frozenset(map(squeezed, sample.layout.names))
        # Impressions and their clicks may well have the same columns.
        is_outcomes = named_as_outcomes(paths[0], folder) and not guess_column(sample, "label")
        named = columns | {"outcomes"} if is_outcomes else columns
        sample = replace(sample, size=sum(everything[path] for path in paths))
        groups.setdefault(named, (sample, []))[1].extend(paths)

    def column(sample: Sample, role: str) -> str | None:
        return guess_column(sample, role, overrides.get(role))

    def is_table(sample: Sample, role: str) -> bool:
        key = column(sample, role)
        return key is not None and sample.rows[key].n_unique() > 0.9 * len(sample.rows)

    logs = [g for g in groups.values() if all(column(g[0], r) for r in ("user", "item", "time"))]
    only_the_log = logs and len(groups) == 1 and len(logs[0][1]) == len(everything)
    timed = [group for group in groups.values() if column(group[0], "time") or len(groups) == 1]
    if not logs and len(timed) == 1:  # whose missing role is then asked for
        return {"impressions": _pattern(timed[0][1], folder)}, notes
    if not logs or (only_the_log and not holds_config):
        if len(groups) > 1:
            raise ConfigError(
                f"Cannot tell which file in {folder} is the log. Give that file as LOG, "
                "and its tables with --items and --users."
            )
        return {"impressions": folder}, []
    chosen = {"impressions": max(logs, key=lambda g: (bool(column(g[0], "label")), g[0].size))}
    others = [group for group in groups.values() if not any(group is log for log in logs)]
    if not column(log := chosen["impressions"][0], "label"):
        beside = (group for group in groups.values() if group[0] is not log)
        if tables := [group for group in beside if holds_outcomes(group[0], log, folder)]:
            chosen["outcomes"] = max(tables, key=lambda group: group[0].size)
            others = [group for group in others if group is not chosen["outcomes"]]
    for source, role in (("items", "item"), ("users", "user")):
        if tables := [group for group in others if is_table(group[0], role)]:
            chosen[source] = max(tables, key=lambda group: _usable_columns(group[0]))
            others = [group for group in others if group is not chosen[source]]
    for group in groups.values():
        if not any(group is each for each in chosen.values()):
            notes.append(
                f"Left out {Path(group[1][0]).name}; --outcomes, --behaviors, --items or --users "
                "adds it."
            )
    return {source: _pattern(paths, folder) for source, (_, paths) in chosen.items()}, notes


def _usable_columns(table: Sample) -> int:
    """Categories only: a table of per-item statistics is all numbers, and knows the future."""
    described = map(describe, table.rows)
    return sum(isinstance(each, dict) and "type" not in each for each in described)


def _pattern(paths: list[str], top: str) -> str:
    """A path that matches these files and no others."""
    if len(paths) == 1:
        return paths[0]
    start = os.path.commonprefix(paths)  # noqa: RUF071 (by letter, on purpose)
    end = os.path.commonprefix([path[len(start) :][::-1] for path in paths])[::-1]  # noqa: RUF071
    start = start.rstrip("0123456789-")  # so that later dates match too
    patterns = [f"{start}{wildcard}{end.lstrip('0123456789')}" for wildcard in ("*", "**")]
    if (own := os.path.relpath(os.path.commonpath(paths) or ".", top)) != ".":
        patterns.insert(0, os.path.join(top, own))  # a folder of their own
    for pattern in patterns:
        try:
            if list(list_files(pattern, "LOG")) == sorted(paths):
                return pattern
        except DataError:
            continue
    raise ConfigError(
        f"No one pattern matches {paths[0]} and {paths[1]} but no other file. "
        "Move them to a folder of their own, and give that as LOG."
    )
