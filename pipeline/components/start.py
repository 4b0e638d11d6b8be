"""What a run found when it began. Each of its processes must build the pipeline from the same."""

from datetime import date
from typing import NamedTuple

from pipeline.components import versions
from pipeline.components.gate.refused_days import days_to_hold_back
from pipeline.components.ingestion.fingerprint import InputFiles
from pipeline.config import Config


class Start(NamedTuple):
    files: InputFiles
    refused_days: dict[date, int]
    live: versions.Version | None
    time: int

    @classmethod
    def now(cls, config: Config) -> "Start":
        files, refused = InputFiles.of(config), days_to_hold_back(config)
        return cls(files, refused, versions.live_version(config), versions.now())
