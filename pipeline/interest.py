"""The contract for an interest: the layer that sums up a history for a candidate.

Axes are named as follows. `history` is [events], or [sessions, events] for a layer that reads
sessions, and is newest first.

    impressions   the candidates of a batch or of a request
    width         of an event's vector, and of a candidate's
    histories     the distinct histories among the impressions
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import keras
from keras import ops
from pydantic import BaseModel, ConfigDict

from pipeline.config.model import Model
from pipeline.trainer.layers.backend import Tensor, gather


class Settings(BaseModel):
    """The keys that a layer takes under `model.settings`."""

    model_config = ConfigDict(extra="forbid", frozen=True)


class Reach(NamedTuple):
    """Which events a layer reads: the newest, or the newest of each of the newest sessions."""

    events: int
    sessions: int = 0

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.sessions, self.events) if self.sessions else (self.events,)


class Shared(NamedTuple):
    """What impressions have in common, for a layer that would compute it only once."""

    vectors: Tensor  # [distinct, width]: the candidates and the events
    candidate: Tensor  # [impressions] -> distinct
    history: Tensor  # [impressions] -> histories
    event: Tensor  # [histories, *history] -> distinct
    mask: Tensor  # [histories, *history]
    age: Tensor  # [histories, *history]: seconds before the history's newest event
    wait: Tensor  # [impressions]: seconds since that event


@dataclass(frozen=True)
class History:
    """Each impression's history. A tensor that the layer does not read is never computed."""

    shared: Shared

    @property
    def mask(self) -> Tensor:
        """[impressions, *history]: true for a real event. Those come before the padding."""
        return gather(self.shared.mask, self.shared.history)

    @property
    def events(self) -> Tensor:
        """[impressions, *history, width]: zero where the mask is false."""
        events = gather(self.shared.vectors, self.shared.event)
        events *= ops.cast(self.shared.mask, events.dtype)[..., None]
        return gather(events, self.shared.history)

    @property
    def ages(self) -> Tensor:
        """[impressions, *history]: seconds from the event to the impression."""
        ages = gather(self.shared.age, self.shared.history)
        return ages + ops.reshape(self.shared.wait, [-1] + [1] * (len(ages.shape) - 1))


class Attended(NamedTuple):
    """What an interest gives. `explain` shows the attention."""

    interests: list[Tensor]  # each [impressions, width]
    attention: Tensor  # [impressions, events] or [impressions, sessions]
    evolved_attention: Tensor | None = None  # a second set of the same


class Interest(keras.layers.Layer):
    """Subclass this, and name the class in `model.kind`."""

    Settings: type[Settings] = Settings

    def __init__(self, model: Model, width: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.model, self.width = model, width
        self.settings: Any = self.Settings.model_validate(model.settings)

    @property
    def reach(self) -> Reach:
        return Reach(self.model.history_length)

    def call(self, candidates: Tensor, history: History, training: bool = False) -> Attended:
        """`candidates` is [impressions, width]."""
        raise NotImplementedError
