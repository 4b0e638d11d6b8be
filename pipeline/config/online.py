"""The `online` section."""

from datetime import timedelta
from urllib.parse import urlsplit

from pydantic import Field, field_validator

from pipeline.config.values import Duration, Section


class Online(Section):
    """The HTTP service, and its history store."""

    store: str | None = Field(None, pattern=r"^rediss?://.+")
    """Redis or Valkey, as in `redis://localhost:6379/0`. By default, SQLite in `workdir`."""
    idle: Duration = Field(timedelta(days=90), gt=timedelta(0))
    """The store drops a user after so long with no event and no fill."""
    log: bool = False
    """Logs what is shown and what comes of it, and has every run read that log too."""
    window: Duration = timedelta(minutes=30)
    """In that log, how long an outcome counts for a label that is a column."""

    @field_validator("store")
    @classmethod
    def _has_no_password(cls, url: str | None) -> str | None:
        if url and (urlsplit(url).password or "password=" in url):
            raise ValueError("a config is stored with each run; use DINFLOW_STORE_PASSWORD")
        return url
