"""What a model takes and gives."""

from typing import NamedTuple

from pipeline.trainer.layers.backend import Tensor

FIELD_GROUPS = ("item_fields", "event_fields", "user_fields", "impression_fields")


class Batch(NamedTuple):
    """Impressions that index into distinct histories, whose events index into distinct items.

    A field is embedding rows, [rows] or [rows, values], squashed numbers, or vectors. The axes are
    those of `pipeline.interest`. An event with a kind indexes into `kinded`, not into the items.
    """

    item_fields: dict[str, Tensor]  # [items]: the fields that describe events
    event_fields: dict[str, Tensor]  # [kinded]: the kind, if any
    user_fields: dict[str, Tensor]  # [histories]
    impression_fields: dict[str, Tensor]  # [impressions]: context and the other item fields
    kinded_item: Tensor  # [kinded] -> items
    candidate: Tensor  # [impressions] -> items
    history: Tensor  # [impressions] -> histories
    event: Tensor  # [histories, *history] -> items, or kinded
    mask: Tensor  # [histories, *history]
    age: Tensor  # [histories, *history]
    wait: Tensor  # [impressions]
    signals: dict[str, Tensor]  # [impressions, ...]: see `signals`


class Prediction(NamedTuple):
    logits: dict[str, Tensor]  # by label: [impressions]
    seen: dict[str, Tensor]  # by label that follows no other, with the position role: [slots]
    attention: dict[str, Tensor]  # by output of `explain`: [impressions, events or sessions]
