"""The serving folder's versions, and what each records of its origin."""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel

from pipeline.config import Config
from pipeline.errors import ConfigError
from pipeline.evaluation.results import Evaluation
from pipeline.ingestion.summary import Summary
from pipeline.manifest import Manifest
from serving.versions import EXTRAS, OUT_OF_SERVICE, version_paths

RELEASE_FILE, STATISTICS_FILE = Path(EXTRAS, "release.json"), Path(EXTRAS, "statistics.pb")
State = Literal["servable", "staged", "rolled-back"]


class Release(BaseModel):
    """Where a pushed version came from. Its config and training are in its `Manifest`."""

    format: int = 2
    pushed_at: int
    fingerprint: str  # of the data, the settings and the code that shape the model
    data_fingerprint: str
    data: Summary
    evaluation: Evaluation


@dataclass(frozen=True)
class Version:
    number: int
    folder: Path

    @classmethod
    def now_at(cls, live_dir: str) -> Self:
        """The version that was live in that folder, even if it has been rolled back since."""
        version = cls(int(Path(live_dir).name), Path(live_dir))
        return version if version.folder.exists() else version.as_("rolled-back")

    def as_(self, state: State) -> Self:
        """Where it would lie in that state."""
        name = str(self.number) if state == "servable" else f"{state}-{self.number}"
        return type(self)(self.number, self.folder.with_name(name))

    @property
    def state(self) -> str:
        match = OUT_OF_SERVICE.fullmatch(self.folder.name)
        return match[1] if match else "servable"

    @cached_property
    def release(self) -> Release | None:
        """None for a folder that dinflow did not push."""
        file = self.folder / RELEASE_FILE
        return Release.model_validate_json(file.read_bytes()) if file.exists() else None

    @cached_property
    def manifest(self) -> Manifest | None:
        return Manifest.read(self.folder) if self.release else None

    @property
    def statistics(self) -> bytes | None:
        """TFDV's, of its data. Format 1 has none."""
        file = self.folder / STATISTICS_FILE
        return file.read_bytes() if file.exists() else None


def all_versions(config: Config) -> list[Version]:
    """Oldest first, with those that are staged or were rolled back."""
    base = config.serving_dir
    versions = [Version(number, folder) for number, folder in version_paths(base).items()]
    for folder in base.glob("*-*"):
        if match := OUT_OF_SERVICE.fullmatch(folder.name):
            versions.append(Version(int(match[2]), folder))
    return sorted(versions, key=lambda version: version.number)


def servable_versions(config: Config) -> list[Version]:
    return [version for version in all_versions(config) if version.state == "servable"]


def live_version(config: Config) -> Version | None:
    return next(reversed(servable_versions(config)), None)


def find_version(config: Config, number: int) -> Version:
    versions = all_versions(config)
    if matches := [version for version in versions if version.number == number]:
        return min(matches, key=lambda version: version.state != "servable")
    held = ", ".join(str(version.number) for version in versions) or "none"
    raise ConfigError(f"{config.serving_dir} holds no version {number}. Its versions: {held}.")


def now() -> int:
    return round(datetime.now().timestamp() * 1000)
