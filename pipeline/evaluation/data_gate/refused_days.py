"""The days that the data gate has refused. Later runs leave each out, until its rows change."""

from datetime import date
from pathlib import Path

from pydantic import BaseModel, TypeAdapter

from pipeline.config import Config
from pipeline.storage import replace_file


class RefusedDay(BaseModel):
    digest: int
    reasons: list[str]


_DAYS = TypeAdapter(dict[date, RefusedDay])


def refused_days(config: Config) -> dict[date, RefusedDay]:
    file = _file(config)
    return _DAYS.validate_json(file.read_bytes()) if file.exists() else {}


def days_to_hold_back(config: Config) -> dict[date, int]:
    """Each with its digest."""
    if config.gate.accept_changes:
        return {}
    return {day: refused.digest for day, refused in refused_days(config).items()}


def record_refused_days(config: Config, days: dict[date, RefusedDay]) -> None:
    if days or _file(config).exists():
        replace_file(_file(config), _DAYS.dump_json(dict(sorted(days.items())), indent=1).decode())


def _file(config: Config) -> Path:
    return config.pipeline_dir / "refused_days.json"
