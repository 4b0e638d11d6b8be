"""What a run found when it began. Each of its processes must build the pipeline from the same."""

from datetime import date
from typing import NamedTuple

from pipeline.config import Config
from pipeline.evaluation.data_gate.refused_days import days_to_hold_back
from pipeline.ingestion.fingerprint import InputFiles
from pipeline.ingestion.served.sealing import seal
from pipeline.registry import versions


class Start(NamedTuple):
    files: InputFiles
    refused_days: dict[date, int]
    live: versions.Version | None
    time: int

    @classmethod
    def now(cls, config: Config) -> "Start":
        seal(config)
        files, refused = InputFiles.of(config), days_to_hold_back(config)
        return cls(files, refused, versions.live_version(config), versions.now())
