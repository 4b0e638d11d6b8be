"""Reads a config file, and explains what is wrong with it."""

import difflib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from pipeline.config.root import Config
from pipeline.config.values import Section
from pipeline.errors import ConfigError


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, of which YAML readers silently keep the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [key.value for key, _ in node.value]
        for index, (key, _) in enumerate(node.value):
            if key.value in keys[:index]:
                raise yaml.YAMLError(f"line {key.start_mark.line + 1} repeats the key {key.value}.")
        return super().construct_mapping(node, deep)


def load_config(path: str | Path) -> Config:
    """The validated config, with its paths made absolute."""
    path = Path(path)
    try:
        tree = yaml.load(path.read_bytes(), _Loader)
    except OSError as error:
        raise ConfigError(
            f"{path}: {error.strerror}. `dinflow init LOG` writes a config."
        ) from None
    except (yaml.YAMLError, ValueError) as error:  # a date such as 2026-02-30 is a ValueError
        raise ConfigError(f"{path} is not valid YAML: {error}") from None
    if not isinstance(tree, dict):
        raise ConfigError(f"{path} must hold the keys name and data. `dinflow init LOG` writes it.")
    try:
        config = Config.model_validate(tree)
    except ValidationError as error:
        raise ConfigError("\n".join(f"{path}: {explain(e)}" for e in error.errors())) from None
    config = config.loaded_from(Path(os.path.abspath(path)))
    return _with_absolute_paths(config, path.absolute().parent)


def _with_absolute_paths(config: Config, folder: Path) -> Config:
    def absolute(path: str) -> str:
        return path if "://" in path else os.path.normpath(folder / os.path.expanduser(path))

    paths = {key: absolute(path) for key, path in config.source_paths.items()}
    return config.changed({"workdir": absolute(config.workdir), **paths})


def explain(error: ErrorDetails) -> str:
    key = ".".join(str(part) for part in error["loc"] if part != "[key]")
    if error["type"] == "extra_forbidden":
        return f"unknown key {key}.{_suggestion(key)}"
    if error["type"] == "missing":
        return f"{key} is required."
    reason = error["msg"].removeprefix("Value error, ")
    if isinstance(error["input"], dict):
        return f"{key}: {reason}." if key else f"{reason}."
    return f"{key} is {error['input']!r}: {reason[0].lower()}{reason[1:]}."


def _suggestion(key: str) -> str:
    """The nearest known key: beside the unknown one if possible, else anywhere."""
    parent, _, typed = key.rpartition(".")
    known = [name.rpartition(".") for name in _keys(Config)]
    pattern = ".".join("*" if part.isdigit() else part for part in parent.split("."))
    pattern = re.sub(r"^(features|objectives)\.[^.]+", r"\1.*", pattern)
    beside = {last: last for section, _, last in known if section == pattern}
    anywhere = {last: f"{section}{dot}{last}" for section, dot, last in reversed(known)}
    for names, cutoff in ((beside, 0.7), (anywhere, 0.8), (beside, 0.5)):
        for match in difflib.get_close_matches(typed.lower(), names, n=1, cutoff=cutoff):
            return f" Did you mean {names[match]}?"
    return f" The keys here are {', '.join(beside)}."


def _keys(section: type[Section], prefix: str = "") -> Iterator[str]:
    for name, field in section.model_fields.items():
        yield prefix + name
        if inner := nested_section(field.annotation):
            many = getattr(field.annotation, "__origin__", None) in (list, dict)
            yield from _keys(inner, f"{prefix}{name}.{'*.' if many else ''}")


def nested_section(annotation: Any) -> type[Section] | None:
    """The section inside a type such as `Source | None` or `list[Exclusion]`."""
    kinds = (annotation, *get_args(annotation))
    return next((k for k in kinds if type(k) is type(Section) and issubclass(k, Section)), None)
