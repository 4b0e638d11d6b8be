"""Turns a request into the tensors of one model's signature, or says why it does not fit."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from serving.errors import BadRequest
from serving.limits import EARLIEST_MILLISECONDS, MAX_CANDIDATES, MAX_HISTORY, MAX_TIME, MERGED_ROWS
from serving.request import RankingRequest, nearest, wrong_value
from serving.signatures import ModelInputs
from serving.values import read_category, read_number, read_vector

_LISTS = (list, tuple, np.ndarray)
_MOST_PADDED_EVENTS = MAX_HISTORY // MERGED_ROWS


@dataclass(frozen=True)
class Padding:
    """Fixed sizes for every request, which a server that batches needs."""

    history: int
    candidates: int

    def check(self, request: RankingRequest) -> None:
        """Refuses what the graph would, since there it would fail the whole batch."""
        if self.candidates > MAX_CANDIDATES or self.history > _MOST_PADDED_EVENTS:
            raise BadRequest(
                f"Pad to at most {_MOST_PADDED_EVENTS:,} events and {MAX_CANDIDATES:,} candidates."
            )
        for time in (request.time, *(event.time for event in request.history)):
            if not EARLIEST_MILLISECONDS <= time < MAX_TIME:
                raise BadRequest(wrong_value("A time", time, "it must be in Unix milliseconds"))


def check_keys(request: RankingRequest, model: ModelInputs) -> None:
    """Refuses a key that the model has no use for."""
    for name in model.item_features:
        if name in request.further:
            raise BadRequest(
                f"{name} is an item feature, so it goes in a candidate: "
                f'{{"item": ..., "{name}": ...}}.'
            )
    top = [*RankingRequest.model_fields, *model.user_features, *model.context_features]
    _check_known("the request", [request], top)
    of_new_items = model.item_features if model.event_features else ()
    _check_known("history[{}]", request.history, ["time", *model.event_fields, *of_new_items])
    own = ["item", *model.context_features, *model.item_features]
    _check_known("candidates[{}]", request.candidates, own)


def encode(
    request: RankingRequest, model: ModelInputs, padding: Padding | None = None
) -> dict[str, np.ndarray]:
    """A batch of one. It has item features only if a candidate or an event gives them."""
    history = {"history_time": np.array([event.time for event in request.history], np.int64)}
    events = [event.further for event in request.history]
    for field in model.event_fields:
        history[f"history_{field}"] = feature_column(events, field, "history[{}].", model)
    of_events = _features(events, model.event_features, "history[{}].", model)
    history |= {f"history_{name}": values for name, values in of_events.items()}
    given = [candidate.further for candidate in request.candidates]
    candidates = {
        "item": np.array([candidate.item.strip() for candidate in request.candidates], object),
        **{name: _context(request, name, model) for name in model.context_features},
        **_features(given, model.item_features, "candidates[{}].", model, bool(of_events)),
    }
    if padding:
        padding.check(request)
        history = _padded(history, padding.history, "history")
        candidates = _padded(candidates, padding.candidates, "candidates")
    return {
        "user": np.array([request.user], object),
        "time": np.array([request.time], np.int64),
        "history_length": np.array([len(events)], np.int64),
        **{n: feature_column([request.further], n, "", model) for n in model.user_features},
        **{name: row[None] for name, row in (history | candidates).items()},
    }


def _check_known(place: str, entries: Iterable[Any], known: list[str]) -> None:
    allowed = set(known)
    for index, entry in enumerate(entries):
        if not allowed.issuperset(entry.further):
            key = min(entry.further.keys() - allowed)
            match = nearest(key, known)
            advice = f"Did you mean {match}?" if match else f"The keys are {', '.join(known)}."
            raise BadRequest(f"{place.format(index)} has the unknown key {key!r}. {advice}")


def feature_column(
    rows: Sequence[dict[str, Any]], name: str, place: str, model: ModelInputs
) -> np.ndarray:
    """Each row's value for `name`. `place` is the rows' path, with {} for the index."""
    read: Callable[[object], object] = read_number if name in model.numbers else read_category
    if name in model.vectors:
        read = partial(read_vector, size=model.vectors[name])
    values: list[object] = []
    for row in rows:
        try:
            values.append(read(row[name]))
        except (KeyError, ValueError) as error:
            where = place.format(len(values)) + name
            if name in row:
                raise BadRequest(wrong_value(where, row[name], error)) from None
            raise BadRequest(
                f"the model needs {where}, which the request lacks. Send null if it has no value."
            ) from None
    return np.array(values, object if read is read_category else np.float32)


def is_one_each(context: object, is_vector: bool) -> bool:
    """Whether it has a value for each candidate. A list of numbers is one vector."""
    if not isinstance(context, _LISTS):
        return False
    return not is_vector or any(isinstance(each, _LISTS) for each in context)


def _context(request: RankingRequest, name: str, model: ModelInputs) -> np.ndarray:
    """A candidate's own value if it has one, else the request's."""
    count = len(request.candidates)
    shared: Any = request.further.get(name)
    if is_one_each(shared, name in model.vectors):
        if len(shared) != count:
            raise BadRequest(
                f"{name} has {len(shared)} values for {count} candidates. "
                "Give one value for all of them, or a list with one each."
            )
    elif any(name in candidate.further for candidate in request.candidates):
        shared = [shared] * count
    else:
        return feature_column([request.further], name, "", model).repeat(count, axis=0)
    rows = [
        {name: value} | candidate.further if name in request.further else candidate.further
        for value, candidate in zip(shared, request.candidates, strict=True)
    ]
    return feature_column(rows, name, "candidates[{}].", model)


def _features(
    given: Sequence[dict[str, Any]],
    names: Sequence[str],
    place: str,
    model: ModelInputs,
    needed: bool = False,
) -> dict[str, np.ndarray]:
    """An entry gives all of these item features, or none and leaves them to the catalogue."""
    absent = dict.fromkeys(names)
    rows = [absent if absent.keys().isdisjoint(row) else row for row in given]
    if not needed and all(row is absent for row in rows):
        return {}
    return {name: feature_column(rows, name, place, model) for name in absent}


def _padded(rows: dict[str, np.ndarray], size: int, what: str) -> dict[str, np.ndarray]:
    """Repeats the last entry, so that padding holds only values that the model accepts."""
    length = len(next(iter(rows.values())))
    if length > size:
        raise BadRequest(
            f"{what} has {length} entries, but the client pads to {size}. "
            f"Send fewer, or raise Padding.{what}."
        )
    if length == 0:
        return {n: np.full(size, "" if r.dtype == object else 0, r.dtype) for n, r in rows.items()}
    positions = np.arange(size).clip(max=length - 1)
    return {name: row[positions] for name, row in rows.items()}
