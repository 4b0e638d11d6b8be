"""`dinflow arms`: a version on trial against the live ones, from the service's log."""

import numpy as np
import polars as pl
from pydantic import BaseModel

from pipeline.config import Config
from pipeline.config.labels import Label
from pipeline.errors import DataError
from pipeline.evaluation.metrics import Estimate, UserSums
from pipeline.evaluation.results import Change
from pipeline.ingestion.served.journal import logged_days

_IN_THE_SHADOW = ("same_moment_gauc", "logloss")


class Figure(BaseModel):
    """None where it is undefined."""

    live: float | None
    trial: float | None
    change: Change | None  # with its standard error over users


class Arms(BaseModel):
    trial: int
    impressions: dict[str, int]  # by arm: live, trial and shadow
    users: dict[str, int]
    rates: dict[str, Figure]  # by objective: outcomes for each impression
    shadow: dict[str, Figure]  # by metric, of the main objective on the same impressions


def compare_arms(config: Config, trial: int | None = None) -> Arms:
    """By default of the highest version tried. An impression counts once its window has closed."""
    log = logged_days(config)
    columns = ["user", "request", "time", "version", "trial", "chance", "shadow_chance"]
    outcomes = [pl.col(label.key).is_not_null().cast(pl.Int8) for label in config.labels]
    days = (log.impressions(day).drop_nulls("trial") for day in log.days)
    rows = pl.concat(each.select(*columns, *outcomes) for each in days)
    tried = sorted(rows["trial"].unique())
    if not tried or trial not in (None, *tried):
        raise DataError("The log holds no such trial. `dinflow serve --try VERSION` starts one.")
    trial, newest = trial or tried[-1], log.newest()
    is_stranger = (
        pl.col("user").str.to_lowercase().is_in(["", *map(str.lower, config.data.anonymous)])
    )
    rows = rows.filter(trial=trial).with_columns(
        user=pl.when(is_stranger).then("request").otherwise("user")
    )
    shadowed = rows.drop_nulls("shadow_chance")
    ranked = rows.filter(pl.col("shadow_chance").is_null())
    arms = {
        "live": ranked.filter(pl.col("version") != trial),
        "trial": ranked.filter(version=trial),
    }

    def closed(rows: pl.DataFrame, label: Label) -> pl.DataFrame:
        return rows.filter(pl.col("time") <= newest - log.window(label)).with_columns(
            label=label.key
        )

    rates = {}
    for label in config.labels if len(arms["trial"]) else ():
        live, tried_rate = (_rate(closed(arm, label)) for arm in arms.values())
        error = float(np.hypot(live.error, tried_rate.error))
        rates[label.name] = _figure(live, tried_rate, error)
    arms["shadow"] = shadowed
    return Arms(
        trial=trial,
        impressions={name: len(arm) for name, arm in arms.items()},
        users={name: arm["user"].n_unique() for name, arm in arms.items()},
        rates=rates,
        shadow=_in_the_shadow(closed(shadowed, config.labels[0])),
    )


def _rate(rows: pl.DataFrame) -> Estimate:
    users = rows.group_by("user").agg(pl.sum("label"), pl.len()).select("label", "len")
    return Estimate.ratio(*users.to_numpy().astype(np.float64).T)


def _in_the_shadow(rows: pl.DataFrame) -> dict[str, Figure]:
    if rows.is_empty():
        return {}
    sums = [
        UserSums.of(rows.select("user", "request", "label", score=chance), by_request=True)
        for chance in ("chance", "shadow_chance")
    ]
    pairs = {name: [getattr(each, name) for each in sums] for name in _IN_THE_SHADOW}
    return {name: _figure(a, b, b.minus(a).error) for name, (a, b) in pairs.items()}


def _figure(live: Estimate, trial: Estimate, error: float) -> Figure:
    values = [None if np.isnan(each.value) else each.value for each in (live, trial)]
    change = None if np.isnan(error) else Change(value=trial.value - live.value, error=error)
    return Figure(live=values[0], trial=values[1], change=change)
