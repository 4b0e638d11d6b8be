"""What the client returns, built from a signature's outputs."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from serving.request import RankingRequest
from serving.values import read_category


@dataclass(frozen=True)
class ScoredItem:
    item: str
    score: float


@dataclass(frozen=True)
class Ranking:
    version: int
    ranking: list[ScoredItem]
    """Best first. Equal scores keep the request's order."""


@dataclass(frozen=True)
class Attention:
    """The weight that a candidate gives one event (DIN, base) or one session (DSIN)."""

    events: list[dict[str, Any]]
    """Each event's fields and time, oldest first."""
    weight: float
    evolved_weight: float | None
    """The weight of the session's Bi-LSTM state, if the model has one."""


@dataclass(frozen=True)
class ExplainedItem(ScoredItem):
    attention: list[Attention]
    """Newest first. Events that the model did not use are left out."""


@dataclass(frozen=True)
class Explanation:
    version: int
    ranking: list[ExplainedItem]


def read_ranking(
    request: RankingRequest, version: int, outputs: Mapping[str, np.ndarray]
) -> Ranking:
    best_first = _best_first(request, outputs)
    return Ranking(version, [ScoredItem(item, score) for _, item, score in best_first])


def read_explanation(
    request: RankingRequest, version: int, outputs: Mapping[str, np.ndarray]
) -> Explanation:
    groups = _groups(request, outputs["history_group"][0].tolist())
    weights = outputs["attention"][0].tolist()
    evolved = outputs["evolved_attention"][0].tolist() if "evolved_attention" in outputs else None

    def attention(index: int) -> list[Attention]:
        return [
            Attention(events, weights[index][group], evolved[index][group] if evolved else None)
            for group, events in groups.items()
        ]

    best_first = _best_first(request, outputs)
    return Explanation(
        version, [ExplainedItem(item, score, attention(index)) for index, item, score in best_first]
    )


def _best_first(
    request: RankingRequest, outputs: Mapping[str, np.ndarray]
) -> list[tuple[int, str, float]]:
    """Each candidate's position in the request, id and score, without any padding."""
    row = outputs["score"][0, : len(request.candidates)]
    scores = row.tolist()
    order = np.argsort(-row, kind="stable").tolist()
    return [(index, request.candidates[index].item, scores[index]) for index in order]


def _groups(request: RankingRequest, numbers: list[int]) -> dict[int, list[dict[str, Any]]]:
    groups: dict[int, list[dict[str, Any]]] = {}
    unpadded = zip(numbers, request.history, strict=False)
    for number, event in sorted(unpadded, key=lambda pair: (pair[0], pair[1].time)):
        if number >= 0:
            fields = {name: _shown(value) for name, value in event.further.items()}
            groups.setdefault(number, []).append({**fields, "time": event.time})
    return groups


def _shown(value: object) -> object:
    """Integer ids become text, as they do for the model."""
    return read_category(value) if isinstance(value, np.integer) or type(value) is int else value
