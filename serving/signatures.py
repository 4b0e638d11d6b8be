"""What a ranker takes, read from its SignatureDefs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from tensorflow.core.framework import types_pb2

from serving.errors import ServingError

DEFAULT_SIGNATURE = "serving_default"
ITEM_FEATURES_SIGNATURE = "with_item_features"
EVENT_FEATURES_SIGNATURE = "with_event_features"
EXPLAIN_SIGNATURE = "explain"

_HISTORY = "history_"
_FIXED = frozenset({"user", "time", "item", "history_time", "history_length"})


@dataclass(frozen=True)
class ModelInputs:
    """The inputs that differ from one ranker to another."""

    event_fields: tuple[str, ...]
    """An event's keys besides `time`."""
    user_features: tuple[str, ...]
    context_features: tuple[str, ...]
    item_features: tuple[str, ...]
    numbers: frozenset[str]
    """The features that are numbers."""
    vectors: Mapping[str, int] = field(default_factory=dict, hash=False)
    """The size of each that is a vector. The others are categories."""
    event_features: tuple[str, ...] = ()
    """The item features that an event can bring, for an item that is newer than the model."""

    @classmethod
    def from_signatures(cls, signatures: Mapping[str, Any]) -> Self:
        default = _inputs(signatures, DEFAULT_SIGNATURE)
        if lacking := _FIXED - default.keys():
            raise ServingError(
                f"This model is not a dinflow ranker: its {DEFAULT_SIGNATURE} signature lacks "
                f"{', '.join(sorted(lacking))}. Check the model's name."
            )
        further = sorted(default.keys() - _FIXED)
        features = [name for name in further if not name.startswith(_HISTORY)]
        every = _inputs(signatures, ITEM_FEATURES_SIGNATURE) | default
        axes = {name: [dim.size for dim in info.tensor_shape.dim] for name, info in every.items()}
        floats = {name for name, info in every.items() if info.dtype == types_pb2.DT_FLOAT}
        vectors = {name: axes[name][-1] for name in sorted(floats) if axes[name][-1] > 0}
        per_user = [name for name in features if len(axes[name]) == 1 + (name in vectors)]
        of_events = sorted(_inputs(signatures, EVENT_FEATURES_SIGNATURE).keys() - every.keys())
        return cls(
            event_fields=tuple(n.removeprefix(_HISTORY) for n in further if n not in features),
            user_features=tuple(per_user),
            context_features=tuple(name for name in features if name not in per_user),
            item_features=tuple(sorted(every.keys() - default.keys())),
            numbers=frozenset(floats - vectors.keys()),
            vectors=vectors,
            event_features=tuple(name.removeprefix(_HISTORY) for name in of_events),
        )


def _inputs(signatures: Mapping[str, Any], name: str) -> dict[str, Any]:
    return dict(signatures[name].inputs) if name in signatures else {}
