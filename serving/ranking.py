"""What the client returns, built from a signature's outputs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from serving.request import RankingRequest
from serving.values import read_category

_OBJECTIVE = "score/"


@dataclass(frozen=True)
class ScoredItem:
    item: str
    score: float
    objectives: dict[str, float] = field(default_factory=dict, kw_only=True, hash=False)
    """Each objective's probability, if the model has several. `score` is their weighted sum."""


@dataclass(frozen=True)
class Ranking:
    version: int
    ranking: list[ScoredItem]
    """Best first. Equal scores keep the request's order."""


@dataclass(frozen=True)
class Attention:
    """The weight that a candidate gives one event or, in DSIN, one session."""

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
    return Ranking(version, list(_best_first(request, outputs).values()))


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

    explained = [
        ExplainedItem(each.item, each.score, attention(index), objectives=each.objectives)
        for index, each in _best_first(request, outputs).items()
    ]
    return Explanation(version, explained)


def _best_first(
    request: RankingRequest, outputs: Mapping[str, np.ndarray]
) -> dict[int, ScoredItem]:
    """By position in the request, without any padding."""
    row = outputs["score"][0, : len(request.candidates)]
    scores = row.tolist()
    named = sorted(name for name in outputs if name.startswith(_OBJECTIVE))
    chances = {name.removeprefix(_OBJECTIVE): outputs[name][0].tolist() for name in named}
    return {
        index: ScoredItem(
            request.candidates[index].item,
            scores[index],
            objectives={name: values[index] for name, values in chances.items()},
        )
        for index in np.argsort(-row, kind="stable").tolist()
    }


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
