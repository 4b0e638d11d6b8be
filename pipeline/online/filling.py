"""Fills the history store from the same ingestion as training."""

import logging
import math
from collections.abc import Iterator
from typing import Any

import polars as pl

from pipeline.config import Config
from pipeline.fingerprints import digest, ingestion_settings
from pipeline.ingestion.fingerprint import InputFiles
from pipeline.ingestion.reading.rows import column_of
from pipeline.ingestion.scratch import Scratch, load
from pipeline.ingestion.served.sealing import seal
from pipeline.runners.checking import read_data
from pipeline.runners.lock import exclusive
from pipeline.vectors import unpack_vectors
from serving.store.base import Profile, Store
from serving.store.users import user_key

log = logging.getLogger(__name__)
_USERS_AT_ONCE = 500  # so that the service's own writes never wait long


def fill(config: Config, store: Store, if_changed: bool = False) -> None:
    """It only adds, so no event that was posted meanwhile is lost."""
    earlier = store.filled_from()
    with exclusive(config, wait=True):
        seal(config)
        fingerprint = digest(InputFiles.of(config).fingerprint, ingestion_settings(config))
        if if_changed and fingerprint == earlier:
            return
        log.info("Filling the history store")
        tables = Scratch(str(config.pipeline_dir / "check" / "profiles"))
        tables.clear()
        try:
            sizes = read_data(config, tables).vector_sizes
            for file in tables.published():
                for rows in _in_key_order(load([file]), config).iter_slices(_USERS_AT_ONCE):
                    store.add(dict(_profiles(rows, sizes, config)))
        finally:
            tables.clear()
        store.record_fill(fingerprint)


def _in_key_order(rows: pl.DataFrame, config: Config) -> pl.DataFrame:
    """A write then touches a few pages of SQLite's index, and not one for each user."""
    keys = [user_key(config.name, user) for user in rows["user"]]
    return rows.sort(pl.Series(keys, dtype=pl.String))


def _profiles(
    rows: pl.DataFrame, sizes: dict[str, int], config: Config
) -> Iterator[tuple[str, Profile]]:
    features = feature_values(rows, sizes, config)
    events = rows["events"].to_list() if "events" in rows else [[]] * len(rows)
    for place, user in enumerate(rows["user"]):
        own = {name: values[place] for name, values in features.items()}
        yield user, Profile(events[place], own)


def feature_values(
    rows: pl.DataFrame, sizes: dict[str, int], config: Config
) -> dict[str, list[Any]]:
    """Those that the rows have, as a request gives them."""
    features = {}
    for name, feature in config.features.items():
        if (values := rows.get_column(column_of(name), default=None)) is None:
            continue
        if feature.is_vector:
            vectors = unpack_vectors(values, sizes[name]).tolist()
            features[name] = [None if math.isnan(each[0]) else each for each in vectors]
        else:
            features[name] = values.to_list()
    return features
