"""The serving folder: pushing, listing, rolling back and pruning versions.

A version appears and disappears by one rename, so a server never sees a part of one.
"""

import os
import shutil
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path

from pydantic import BaseModel

from pipeline.components.evaluation.results import Evaluation
from pipeline.components.ingestion.summary import Summary
from pipeline.config import Config
from pipeline.errors import ConfigError
from pipeline.manifest import Manifest
from pipeline.records import block_fields
from serving.versions import EXTRAS, version_paths

_RELEASE_FILE = "release.json"
_ROLLED_BACK = "rolled-back-"  # a server ignores folders whose name is not a number


class Release(BaseModel):
    """Where a pushed version came from. Its config and training are in its `Manifest`."""

    format: int = 1
    pushed_at: int
    fingerprint: str  # of the data, the settings and the code that shape the model
    data_fingerprint: str
    data: Summary
    evaluation: Evaluation


@dataclass(frozen=True)
class Version:
    number: int
    folder: Path

    @property
    def rolled_back(self) -> bool:
        return self.folder.name.startswith(_ROLLED_BACK)

    @cached_property
    def release(self) -> Release | None:
        """None for a folder that dinflow did not push."""
        file = self.folder / EXTRAS / _RELEASE_FILE
        return Release.model_validate_json(file.read_bytes()) if file.exists() else None

    @cached_property
    def manifest(self) -> Manifest | None:
        return Manifest.read(self.folder) if self.release else None


def all_versions(config: Config) -> list[Version]:
    """Oldest first, with those that were rolled back."""
    base = config.serving_dir
    versions = [Version(number, folder) for number, folder in version_paths(base).items()]
    for folder in base.glob(f"{_ROLLED_BACK}[0-9]*"):
        versions.append(Version(int(folder.name.removeprefix(_ROLLED_BACK)), folder))
    return sorted(versions, key=lambda version: version.number)


def _servable(config: Config) -> list[Version]:
    return [version for version in all_versions(config) if not version.rolled_back]


def live_version(config: Config) -> Version | None:
    return next(reversed(_servable(config)), None)


def missing_inputs(model_config: Config, config: Config) -> list[str]:
    """What a model trained under `model_config` needs, and blocks written under `config` lack."""
    needed, given = block_fields(model_config).items(), block_fields(config).items()
    return sorted(name.rpartition("/")[2] for name, _ in needed - given)


def push(config: Config, model_dir: Path, release: Release) -> Version:
    number = max((version.number for version in all_versions(config)), default=0) + 1
    staging = _scratch(config)
    shutil.copytree(model_dir, staging)
    (staging / EXTRAS / _RELEASE_FILE).write_text(release.model_dump_json(indent=1), "utf-8")
    for path in staging.rglob("*"):
        _flush(path)
    return Version(number, staging.rename(config.serving_dir / str(number)))


def roll_back(config: Config) -> tuple[Version, Version]:
    """Retires the live version. Returns it, and the one that is now live."""
    versions = _servable(config)
    if len(versions) < 2:
        held = f"only version {versions[0].number}" if versions else "no version"
        raise ConfigError(f"{config.serving_dir} holds {held}, so there is none to roll back to.")
    previous, live = versions[-2:]
    retired = live.folder.rename(live.folder.with_name(f"{_ROLLED_BACK}{live.number}"))
    return Version(live.number, retired), previous


def prune_versions(config: Config) -> None:
    """Keeps the newest that can be served, and all rolled back since the oldest of those."""
    kept = _servable(config)[-config.retention.versions :]
    for version in all_versions(config):
        if version.number < kept[0].number and version.release:
            shutil.rmtree(version.folder.rename(_scratch(config)))


def _scratch(config: Config) -> Path:
    """An unused path beside the serving folder, cleared of what a killed run left."""
    config.serving_dir.mkdir(parents=True, exist_ok=True)
    path = config.serving_dir.with_name(f".{config.name}.incoming")
    shutil.rmtree(path, ignore_errors=True)
    return path


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def now() -> int:
    return round(datetime.now().timestamp() * 1000)
