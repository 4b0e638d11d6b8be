"""Turns the journal into files that do not change under a run: Parquet, by source and day.

Their columns have ingestion's own names, so they join a log of any spelling.
"""

import hashlib
import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import polars as pl

from pipeline.config import Config
from pipeline.config.objectives import MAIN_LABEL
from pipeline.ingestion.reading.layout import Layout
from pipeline.ingestion.reading.rows import CLICKED_AT, MAX_FIELD_BYTES, InputFile, column_of
from pipeline.ingestion.reading.times import TimeFormat
from pipeline.ingestion.served.journal import ServedLog
from pipeline.records import DAY, MAX_LIST_LENGTH

SERVED = "served/"  # begins the name under which a source's sealed files are listed
_STAMP = "stamp"


def sealed_dir(config: Config) -> Path:
    return config.journal_dir.with_name("sealed")


def list_sealed(config: Config) -> dict[str, dict[str, int]]:
    """The size of each file, by source and path."""
    listed = {}
    for source in config.sources if config.online.log else ():
        files = sorted(sealed_dir(config).glob(f"*/{_file_name(source)}"))
        listed[SERVED + source] = {str(file): file.stat().st_size for file in files}
    return {source: sizes for source, sizes in listed.items() if sizes}


def as_input(path: str, number: int, source: str, like: Layout, config: Config) -> InputFile:
    """It is read for the same columns as the source's own files."""
    names = list(like.columns)
    if source == "impressions" and not config.labels[0].source:
        names.append(CLICKED_AT)
    columns = {name: name for name in names}
    layout = replace(like, path=path, format="parquet", names=names, columns=columns, in_folders={})
    return InputFile(source, number, layout, TimeFormat(), ".", is_served=True)


def seal(config: Config) -> None:
    """Brings the files up to date. The caller holds the run's lock."""
    if not config.online.log:
        return
    log = ServedLog(config)
    for folder in sealed_dir(config).glob("*"):
        if not (folder.name.isdecimal() and int(folder.name) in log.days):
            shutil.rmtree(folder)
    closed = log.closed_until() if log.days else 0
    shape = config.model_dump_json(include={"data", "objectives", "features", "online", "gate"})
    for day in log.days:
        sizes = [(file.name, file.stat().st_size) for file in log.files_for(day)]
        stamp = hashlib.sha256(repr((shape, sizes, min(closed, (day + 1) * DAY))).encode()).digest()
        folder = sealed_dir(config) / f"{day:06d}"
        if (folder / _STAMP).exists() and (folder / _STAMP).read_bytes() == stamp:
            continue
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        for source, rows in _sources(log, day, closed, config):
            if len(rows):
                _as_read(rows, config).write_parquet(folder / _file_name(source))
        (folder / _STAMP).write_bytes(stamp)


def _file_name(source: str) -> str:
    return f"{source.replace('/', '.')}.parquet"


def _sources(
    log: ServedLog, day: int, closed: int, config: Config
) -> Iterator[tuple[str, pl.DataFrame]]:
    shown = log.impressions(day).filter(pl.col("time") <= closed)
    shown = shown.with_columns(impression=pl.format("{}/{}", "request", "item"))
    for label in config.labels:
        if label.source:
            outcomes = shown.drop_nulls(label.key)
            yield label.source, outcomes.select("user", "item", "impression", time=label.key)
    labels = [pl.col(label.key).is_not_null() for label in config.labels]
    yield "impressions", shown.with_columns(*labels, pl.col(MAIN_LABEL).alias(CLICKED_AT), weight=1)
    if config.data.behaviors:
        yield "behaviors", log.events(day)


def _as_read(rows: pl.DataFrame, config: Config) -> pl.DataFrame:
    """With every column that a source may be read for, and no value that would stop a run."""
    wanted = [*config.roles, *map(column_of, config.features)]
    wanted += [f"slice/{name}" for name in config.slice_columns]
    rows = rows.with_columns(pl.lit(None, pl.String).alias(n) for n in wanted if n not in rows)
    for name, feature in config.features.items():
        if separator := feature.list_separator:
            values = pl.col(column_of(name)).str.split(separator).list.head(MAX_LIST_LENGTH)
            rows = rows.with_columns(values.list.join(separator))
    texts = [column_of(name) for name in config.features if name not in config.vectors]
    return rows.with_columns(
        pl.col("time").cast(pl.Datetime("ms", "UTC")),
        *(pl.when(pl.col(n).str.len_bytes() <= MAX_FIELD_BYTES).then(n) for n in texts),
    )
