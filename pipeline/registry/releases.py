"""Changes to the serving folder: pushing, staging, promoting, rolling back and pruning.

A version appears and disappears by one rename, so a server never sees a part of one. The renames
share a short lock of their own, so a rollback need not wait for a run.
"""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock
from pydantic import BaseModel

from pipeline.config import Config
from pipeline.errors import ConfigError, DinflowError
from pipeline.fields import missing_inputs
from pipeline.manifest import Manifest
from pipeline.registry.versions import (
    RELEASE_FILE,
    STATISTICS_FILE,
    Release,
    State,
    Version,
    all_versions,
    find_version,
    live_version,
    servable_versions,
)
from pipeline.storage import replace_file


class Ledger(BaseModel):
    """What the folders' names cannot tell."""

    last_number: int = 0
    rolled_back: list[int] = []  # since the last promotion


class Pushed(NamedTuple):
    version: Version
    held_because: str | None  # why it would be staged, had nobody asked for that


def push(config: Config, model_dir: Path, release: Release, statistics: bytes) -> Pushed:
    """The caller holds the run's lock."""
    incoming = _scratch(config)
    shutil.copytree(model_dir, incoming)
    (incoming / RELEASE_FILE).write_text(release.model_dump_json(indent=1), "utf-8")
    (incoming / STATISTICS_FILE).write_bytes(statistics)
    for path in incoming.rglob("*"):
        _flush(path)
    with _ledger(config) as ledger:
        reason = _reason_to_stage(config, ledger, incoming, release)
        ledger.last_number += 1
        _save(config, ledger)
        state: State = "staged" if reason or config.gate.stage else "servable"
        return Pushed(_move(Version(ledger.last_number, incoming), state, config), reason)


def publish_again(config: Config, change: Callable[[Path], None]) -> Version | None:
    """A changed copy of the live version goes live, since servers do not reload a number.

    The caller holds the run's lock.
    """
    if not (live := live_version(config)):
        return None
    incoming = _scratch(config)
    shutil.copytree(live.folder, incoming)
    change(incoming)
    for path in incoming.rglob("*"):
        _flush(path)
    with _ledger(config) as ledger:
        if live_version(config) != live:
            shutil.rmtree(incoming)
            raise DinflowError("The live version has just changed. Run the command again.")
        ledger.last_number += 1
        _save(config, ledger)
        return _move(Version(ledger.last_number, incoming), "servable", config)


def roll_back(config: Config) -> tuple[Version, Version]:
    """Retires the live version. Returns it, and the one that is now live."""
    with _ledger(config) as ledger:
        versions = servable_versions(config)
        if len(versions) < 2:
            held = f"only version {versions[0].number}" if versions else "no version"
            raise ConfigError(
                f"{config.serving_dir} holds {held}, so there is none to roll back to."
            )
        previous, live = versions[-2:]
        ledger.rolled_back.append(live.number)
        _save(config, ledger)
        return _move(live, "rolled-back", config), previous


def promote(config: Config, number: int) -> list[Version]:
    """Makes a version live, and lets runs push again. Returns the later ones that it retired."""
    with _ledger(config) as ledger:
        version = find_version(config, number)
        if version.state != "servable":
            _move(version, "servable", config)
        # A server takes the highest number. The live one goes last, so it swaps only once.
        later = [each for each in servable_versions(config) if each.number > number]
        retired = [_move(each, "rolled-back", config) for each in later]
        ledger.rolled_back = []
        _save(config, ledger)
        return retired


def prune_versions(config: Config) -> None:
    """Keeps the newest that can be served, the newest staged, and those rolled back among them."""
    count = config.retention.versions
    with _ledger(config):
        versions, servable = all_versions(config), servable_versions(config)[-count:]
        oldest = servable[0].number if len(servable) == count else 0
        staged = [version for version in versions if version.state == "staged"]
        unwanted = [
            v for v in versions if v.release and (v.number < oldest or v in staged[:-count])
        ]
        trash = _scratch(config)
        trash.mkdir()
        for version in unwanted:
            version.folder.rename(trash / version.folder.name)
    shutil.rmtree(trash)


def _reason_to_stage(
    config: Config, ledger: Ledger, model_dir: Path, release: Release
) -> str | None:
    live = live_version(config)
    if retired := _still_rolled_back(config, ledger):
        return f"version {retired[-1]} was rolled back, and none has been promoted since"
    if (live and live.number) != release.evaluation.live_version:
        return "the live version changed during the run"
    if not (live and live.manifest):
        return None
    if new := missing_inputs(Manifest.read(model_dir).config, live.manifest.config):
        return f"it needs {', '.join(new)}, which callers of version {live.number} do not send"
    return None


def _still_rolled_back(config: Config, ledger: Ledger) -> list[int]:
    """Renaming a folder back undoes its rollback."""
    servable = {version.number for version in servable_versions(config)}
    return [number for number in ledger.rolled_back if number not in servable]


@contextmanager
def _ledger(config: Config) -> Iterator[Ledger]:
    config.serving_dir.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(_beside(config, "lock")):
        versions, file = all_versions(config), _beside(config, "json")
        if file.exists():
            ledger = Ledger.model_validate_json(file.read_bytes())
        else:  # a folder of format 1, whose newest versions may be rolled back
            live = live_version(config)
            later = [v for v in versions if live and v.number > live.number]
            ledger = Ledger(rolled_back=[v.number for v in later if v.state == "rolled-back"])
        ledger.last_number = max([ledger.last_number, *(version.number for version in versions)])
        yield ledger


def _save(config: Config, ledger: Ledger) -> None:
    replace_file(_beside(config, "json"), ledger.model_dump_json())


def _move(version: Version, state: State, config: Config) -> Version:
    moved = Version(version.number, config.serving_dir / str(version.number)).as_(state)
    if moved.folder.exists():
        raise ConfigError(f"{moved.folder} is in the way of {version.folder}. Move it elsewhere.")
    version.folder.rename(moved.folder)
    return moved


def _beside(config: Config, suffix: str) -> Path:
    return config.serving_dir.with_name(f".{config.name}.{suffix}")


def _scratch(config: Config) -> Path:
    """An unused path beside the serving folder, cleared of what a killed run left."""
    config.serving_dir.mkdir(parents=True, exist_ok=True)
    path = _beside(config, "incoming")
    shutil.rmtree(path, ignore_errors=True)
    return path


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
