"""The days that the data gate has refused. Later runs leave each out, until its rows change."""

from datetime import date, datetime, time, timedelta
from pathlib import Path

from pydantic import BaseModel, TypeAdapter

from pipeline.config import Config
from pipeline.config.values import to_milliseconds
from pipeline.fingerprints import digest
from pipeline.ingestion.splits import excluded_periods
from pipeline.storage import replace_file


class RefusedDay(BaseModel):
    digest: int
    rules: str  # under others, it is judged again
    reasons: list[str]


_DAYS = TypeAdapter(dict[date, RefusedDay])


def refused_days(config: Config) -> dict[date, RefusedDay]:
    file = _file(config)
    days = _DAYS.validate_json(file.read_bytes()) if file.exists() else {}
    return {day: refused for day, refused in days.items() if _still_holds(config, day, refused)}


def _still_holds(config: Config, day: date, refused: RefusedDay) -> bool:
    """Once the config excludes some of a day, what is left of it is judged again."""
    midnight = datetime.combine(day, time())
    start, end = (to_milliseconds(midnight + timedelta(n), config.data.time_zone) for n in (0, 1))
    is_excluded = any(
        first < end and after > start for first, after in excluded_periods(config.data)
    )
    return refused.rules == rules(config) and not is_excluded


def rules(config: Config) -> str:
    limits = {"max_volume_change", "max_click_rate_change", "max_share_change"}
    vouched = sorted(name for name, feature in config.features.items() if feature.known_in_advance)
    return digest(config.gate.model_dump(include=limits), vouched)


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
