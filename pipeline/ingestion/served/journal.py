"""Reads the service's journal, and joins each impression to its outcomes."""

import time
from collections import defaultdict
from collections.abc import Iterable
from datetime import date, timedelta
from pathlib import Path

import polars as pl

from pipeline.config import Config
from pipeline.config.labels import Label
from pipeline.config.values import MILLISECOND
from pipeline.errors import DataError
from pipeline.ingestion.reading.rows import column_of
from pipeline.records import DAY
from serving.service.journal import whole_lines
from serving.service.settings import SHOWN

_SCHEMA = pl.Schema(
    dict.fromkeys(("kind", "user", "item", "request"), pl.String)
    | dict.fromkeys(("time", "position", "version", "trial"), pl.Int64)
    | dict.fromkeys(("score", "chance", "shadow_chance"), pl.Float64)
    | {"described": pl.Boolean}
)
_EPOCH = date(1970, 1, 1)


class ServedLog:
    """Days are numbered from 1970, in UTC."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._files = defaultdict[int, list[Path]](list)
        for file in sorted(config.journal_dir.glob("????-??-??.*.jsonl")):
            self._files[(date.fromisoformat(file.name[:10]) - _EPOCH).days].append(file)
        self.days = sorted(self._files)
        self._longest = max(map(self.window, config.labels))

    def files_for(self, day: int) -> list[Path]:
        """Those that can hold an outcome of that day's impressions."""
        days = range(day, day + 2 + self._longest // DAY)
        return [file for each in days for file in self._files.get(each, [])]

    def events(self, day: int) -> pl.DataFrame:
        """All but the impressions."""
        return self._read(self._files[day]).filter(pl.col("kind") != SHOWN)

    def impressions(self, day: int) -> pl.DataFrame:
        """Oldest first. Under each label's key is the time of its first outcome, if it has one."""
        records = self._read(self.files_for(day))
        shown = records.filter(kind=SHOWN).sort("time", "request", "item", "position")
        shown = shown.unique(
            ["request", "item"], keep="first", maintain_order=True
        ).with_row_index()
        for label in self._config.labels:
            outcomes = self._outcomes(shown, records.filter(kind=label.name), label)
            shown = shown.join(outcomes, on="index", how="left", maintain_order="left")
        return shown.filter(pl.col("time") // DAY == day).drop("index")

    def closed_until(self) -> int:
        """The last time of an impression whose labels in columns can no longer change."""
        of_columns = [label for label in self._config.labels if not (label.source or label.wait)]
        return self.newest() - max(map(self.window, of_columns), default=0)

    def newest(self) -> int:
        """The time up to which it is complete."""
        now = time.time_ns() // 1_000_000  # which a caller's clock may be ahead of
        newest = self._read(self._files[self.days[-1]])["time"].to_numpy().max(initial=0)
        return min(int(newest), now)

    def _outcomes(self, shown: pl.DataFrame, events: pl.DataFrame, label: Label) -> pl.DataFrame:
        """With no request id, an outcome goes to the latest impression that it can follow."""
        events = events.select("user", "item", "request", outcome="time").sort("outcome")
        named = events.join(shown, on=["request", "item"])
        named = named.with_columns(outcome=pl.max_horizontal("outcome", "time"))
        able = shown.drop_nulls(label.after) if label.after else shown
        unnamed = events.filter(pl.col("request").is_null(), pl.col("user") != "").join_asof(
            able, left_on="outcome", right_on="time", by=["user", "item"], check_sortedness=False
        )
        found = pl.concat(each.select("index", "time", "outcome") for each in (named, unnamed))
        in_time = found.filter(pl.col("outcome") - pl.col("time") <= self.window(label))
        return in_time.group_by("index").agg(pl.min("outcome").alias(label.key))

    def window(self, label: Label) -> int:
        wait: timedelta = label.wait or self._config.online.window
        return wait // MILLISECOND

    def _read(self, files: Iterable[Path]) -> pl.DataFrame:
        features = [(column_of(name), pl.String()) for name in self._config.features]
        schema = pl.Schema([*_SCHEMA.items(), *features])
        parts = [pl.DataFrame(schema=schema)]
        for file in files:
            try:
                parts += (
                    [pl.read_ndjson(text, schema=schema)] if (text := whole_lines(file)) else []
                )
            except pl.exceptions.PolarsError as error:
                raise DataError(f"{file} is damaged ({error}). Mend it, or move it away.") from None
        return pl.concat(parts).unique(maintain_order=True)


def logged_days(config: Config) -> ServedLog:
    """For a command that has nothing to do without them."""
    log = ServedLog(config)
    if not (config.online.log and log.days):
        raise DataError(
            f"{config.journal_dir} holds no log. Set online.log, serve with --http-port, and "
            "post `shown` events."
        )
    return log
