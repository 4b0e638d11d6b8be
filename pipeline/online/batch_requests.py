"""Scores many users' candidates, in requests of a size that suits the model."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import groupby, repeat
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from pipeline.errors import DataError
from pipeline.ingestion.reading.rows import column_of
from pipeline.vectors import unpack_vectors, vector_sizes
from serving.encoding import feature_column
from serving.errors import BadRequest
from serving.saved_model import LoadedModel
from serving.service.settings import Settings
from serving.signatures import DEFAULT_SIGNATURE, ModelInputs
from serving.store.base import Profile

Arrays = dict[str, np.ndarray]
_PAIRS_AT_ONCE, _THREADS = 2000, 3
_ALONE_FROM = 100  # candidates. DIN is quicker on a request with one history


class Asker(NamedTuple):
    """One row of a request."""

    user: str
    profile: Profile  # whose features include any context that is the user's own
    candidates: slice


def _width(asker: Asker) -> int:
    return asker.candidates.stop - asker.candidates.start


def _in_requests(askers: list[Asker]) -> Iterator[list[Asker]]:
    """The rows of one have equally many candidates."""
    for count, group in groupby(sorted(askers, key=_width), _width):
        alike, rows = list(group), 1 if count >= _ALONE_FROM else _PAIRS_AT_ONCE // count
        yield from (alike[start : start + rows] for start in range(0, len(alike), rows))


@dataclass(frozen=True)
class Scorer:
    model: LoadedModel
    inputs: ModelInputs
    settings: Settings
    time: int

    def arrays(self, candidates: pl.DataFrame) -> Arrays:
        """The items, and the context that comes with them."""
        arrays = {"item": candidates["item"].cast(pl.Binary).to_numpy()}
        for name in self.inputs.context_features:
            if column_of(name) in candidates:
                arrays[name] = self.values(name, candidates[column_of(name)])
        return arrays

    def values(self, name: str, read: pl.Series) -> np.ndarray:
        if not (size := self.inputs.vectors.get(name)):
            return read.fill_null(np.nan if name in self.inputs.numbers else "").to_numpy()
        if set(vector_sizes(read.fill_null(""))) - {0, size}:
            raise DataError(f"{name} must hold vectors of {size} values, as in training.")
        return unpack_vectors(read.fill_null(""), size)

    def scores(self, askers: list[Asker], candidates: Arrays) -> Iterator[tuple[Asker, np.ndarray]]:
        """Some requests are built while others run."""
        requests = list(_in_requests(askers))
        with ThreadPoolExecutor(_THREADS) as threads:
            scored = threads.map(self._scored, requests, repeat(candidates))
            for some, scores in zip(requests, scored, strict=True):
                yield from zip(some, scores, strict=True)

    def _scored(self, askers: list[Asker], candidates: Arrays) -> np.ndarray:
        request, count = self._of_users(askers), _width(askers[0])
        firsts = np.array([asker.candidates.start for asker in askers])[:, None]
        unlisted = (name for name in self.inputs.context_features if name not in candidates)
        own = {name: self._feature(askers, name)[:, None] for name in unlisted}
        scores = []
        for start in range(0, count, _PAIRS_AT_ONCE):
            places = firsts + np.arange(start, min(count, start + _PAIRS_AT_ONCE))
            request |= {name: values[places] for name, values in candidates.items()}
            request |= {name: values.repeat(places.shape[1], 1) for name, values in own.items()}
            scores.append(self.model.run(DEFAULT_SIGNATURE, request)["score"])
        return np.concatenate(scores, axis=1)

    def _of_users(self, askers: list[Asker]) -> Arrays:
        fields = self.inputs.event_fields
        histories = [self.settings.history(asker.profile.events, fields) for asker in askers]
        lengths = np.array(list(map(len, histories)), np.int64)
        request = {name: self._feature(askers, name) for name in self.inputs.user_features}
        request["user"] = np.array([asker.user for asker in askers], object)
        request |= {"time": np.full(len(askers), self.time, np.int64), "history_length": lengths}
        real = np.arange(lengths.max()) < lengths[:, None]
        for name in ("time", *fields):
            padding: Any = (0, np.int64) if name == "time" else ("", object)
            values = request[f"history_{name}"] = np.full(real.shape, *padding)
            values[real] = [event[name] for history in histories for event in history]
        return request

    def _feature(self, askers: list[Asker], name: str) -> np.ndarray:
        rows = [{name: asker.profile.features.get(name)} for asker in askers]
        try:
            return feature_column(rows, name, "", self.inputs)
        except BadRequest as error:
            raise DataError(f"{error} Run `dinflow run`, or `dinflow fill`.") from None
