"""What a model takes and gives."""

from typing import NamedTuple

from pipeline.trainer.layers.activations import Tensor
from pipeline.trainer.layers.session_extractor import Grids


class Batch(NamedTuple):
    """Impressions that index into distinct histories, whose events index into distinct items.

    Fields are embedding rows, [rows] or [rows, values], or scaled numbers. Events are sorted by
    history, newest first, and none is padding.
    """

    item_fields: dict[str, Tensor]  # [items]: the fields that describe events
    user_fields: dict[str, Tensor]  # [histories]
    event_fields: dict[str, Tensor]  # [events]: the kind, if any
    impression_fields: dict[str, Tensor]  # [impressions]: context and the other item fields
    candidate: Tensor  # [impressions] -> items
    history: Tensor  # [impressions] -> histories
    history_length: Tensor  # [histories]
    event_item: Tensor  # [events] -> items
    event_history: Tensor  # [events] -> histories
    layout: "Pairs | Rows | SessionLayout | None"  # the base model needs one only for a request


class DistinctPairs(NamedTuple):
    """One of each set of pairs that have the same two items, and so the same attention weight."""

    impression: Tensor  # [distinct pairs] -> impressions
    event: Tensor  # [distinct pairs] -> events
    copies: Tensor  # [distinct pairs]: how many pairs it stands for. Padding stands for none


class Pairs(NamedTuple):
    """Every impression with every event of its history."""

    impression: Tensor  # [pairs] -> impressions
    event: Tensor  # [pairs] -> events
    age: Tensor  # [pairs]: the event's age bucket when the impression was shown
    same_as: Tensor  # [pairs] -> distinct pairs
    distinct: DistinctPairs


class Rows(NamedTuple):
    """The same for a request, whose histories each have as many impressions, all at one time."""

    event: Tensor  # [histories, longest] -> events, or past them
    age: Tensor  # [histories, longest]
    real: Tensor  # [histories, longest], boolean


class SessionLayout(NamedTuple):
    """The real sessions of all histories. Slots and positions count from the newest."""

    event_session: Tensor  # [events] -> sessions
    event_position: Tensor  # [events]
    lengths: Tensor  # [sessions]
    grids: Grids
    slot: Tensor  # [sessions]: history * slots + the session's place in its history
    real_sessions: Tensor  # [histories, slots], boolean
    age: Tensor  # [impressions, slots]: the age bucket of each session's newest event


class Prediction(NamedTuple):
    logit: Tensor  # [impressions]
    attention: dict[str, Tensor]  # [impressions, longest or slots]; none for `Pairs`
