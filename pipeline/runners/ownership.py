"""Keeps two configs with one name, but logs of their own, from replacing each other's models."""

import os
from collections.abc import Iterator
from pathlib import Path

from pipeline.config import Config, load_config
from pipeline.errors import ConfigError
from pipeline.registry import versions
from pipeline.storage import replace_file


def refuse_anothers_folder(config: Config) -> None:
    """A config may move or change its log. But another that still reads the old log owns it."""
    newest = next((v for v in reversed(versions.all_versions(config)) if v.manifest), None)
    if not (newest and newest.manifest and config.file) or config.gate.accept_changes:
        return
    their_log = newest.manifest.config.data.impressions.path
    if their_log == config.data.impressions.path:
        return
    for other in others_in_folder(config):
        if other.data.impressions.path == their_log:
            raise ConfigError(
                f"{config.serving_dir} holds the models of {other.file}, which has the same name "
                f"but reads {their_log}. Give {config.file} another `name` or `workdir`. To "
                "replace that config's models, delete it, or run once with --accept-changes."
            )


def record_owner(config: Config) -> None:
    if config.file:
        replace_file(_record(config), os.path.relpath(config.file, config.pipeline_dir))


def others_in_folder(config: Config) -> Iterator[Config]:
    """The configs that share its serving folder: those beside it, and the last to run there."""
    assert config.file
    files = sorted(config.file.parent.glob("*.y*ml"))
    if _record(config).exists():
        files.append(
            Path(os.path.normpath(config.pipeline_dir / _record(config).read_text("utf-8")))
        )
    for file in files:
        try:
            other = load_config(file)
        except ConfigError:
            continue
        if other.file != config.file and other.serving_dir == config.serving_dir:
            yield other


def _record(config: Config) -> Path:
    return config.pipeline_dir / "owner"
