"""Puts names and paths into YAML, so that they are read back as the same text."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml


@dataclass(frozen=True)
class Proposal:
    text: str  # the config, with comments
    notes: list[str]  # where it is unsure, and what it left out


def inline(value: Any) -> str:
    """A value as YAML on one line."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{inline(k)}: {inline(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(inline, value)) + "]"
    if not isinstance(value, str):
        return yaml.safe_dump(value).split("\n")[0]
    if (
        re.fullmatch(r"([A-Za-z_/]|\.\./)[\w./*-]*", value, re.ASCII)
        and yaml.safe_load(value) == value
    ):
        return value
    return yaml.safe_dump(value, default_style='"', allow_unicode=True, width=2**30).strip()


def comment(text: str) -> str:
    return "# " + "".join(letter if letter.isprintable() else " " for letter in text)


def relative_path(path: str, config_path: Path) -> str:
    if "://" in path:
        return path
    relative = os.path.relpath(path, config_path.absolute().parent)
    return f"./{relative}" if relative.startswith("~") else relative
