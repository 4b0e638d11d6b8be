"""Recognises a table of outcomes, and tries its join on the first rows."""

import os

import polars as pl

from pipeline.config.values import MILLISECOND, parse_duration
from pipeline.ingestion.reading.times import TimeFormat, parse_times
from pipeline.onboarding.optional_roles import named_like
from pipeline.onboarding.roles import guess_column
from pipeline.onboarding.samples import Sample, words

_NAMES = {"click", "conversion", "order", "purchase", "outcome", "like", "label"}
_WINDOWS = ("30m", "2h", "6h", "1d", "3d", "7d")


def named_as_outcomes(path: str, folder: str) -> bool:
    return bool(_NAMES & {word.removesuffix("s") for word in words(os.path.relpath(path, folder))})


def holds_outcomes(table: Sample, log: Sample, folder: str) -> bool:
    """By its name, or because nearly all its rows are among the log's."""
    outcomes, shown = _key_columns(table), _key_columns(log)
    if not (keys := _shared_keys(outcomes, shown)) or table.size > 2 * log.size:
        return False
    if named_as_outcomes(table.path, folder) and not named_as_outcomes(log.path, folder):
        return True
    found = outcomes.join(shown, on=keys, how="semi")
    return len(found) > 0.9 * len(table.rows)


def labels_and_window(table: Sample, log: Sample) -> tuple[pl.Series, str]:
    """Roughly, each row's label; and the shortest window that holds 99% of the outcomes."""
    outcomes, shown = _key_columns(table), _key_columns(log)
    if not (keys := _shared_keys(outcomes, shown)):
        return pl.zeros(len(shown), pl.Int8, eager=True), _WINDOWS[0]
    labels = shown.select(pl.struct(keys).is_in(outcomes.select(pl.struct(keys))[:, 0].implode()))
    timed = [rows.drop_nulls("time").sort("time") for rows in (outcomes, shown)]
    latest = timed[0].join_asof(
        timed[1], on="time", by=keys, coalesce=False, check_sortedness=False
    )
    usual = (latest["time"] - latest["time_right"]).quantile(0.99) or 0
    enough = (each for each in _WINDOWS if parse_duration(each) // MILLISECOND >= usual)
    return labels.to_series().cast(pl.Int8), next(enough, _WINDOWS[-1])


def _shared_keys(outcomes: pl.DataFrame, shown: pl.DataFrame) -> list[str]:
    shared = set(outcomes.columns) & set(shown.columns)
    return next((keys for keys in (["impression"], ["user", "item"]) if shared >= set(keys)), [])


def _key_columns(sample: Sample) -> pl.DataFrame:
    names = {role: guess_column(sample, role) for role in ("user", "item", "time")}
    names["impression"] = next((values.name for values in named_like(sample, "impression")), None)
    rows = pl.DataFrame({role: sample.rows[name] for role, name in names.items() if name})
    times = parse_times(rows["time"], TimeFormat()) if "time" in rows else pl.lit(None, pl.Int64)
    return rows.with_columns(time=times)
