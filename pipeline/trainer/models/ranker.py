"""The whole network: embeddings, an interest, and the final MLP."""

from collections.abc import Mapping
from typing import Any

import keras
from keras import ops

from pipeline.config import Config
from pipeline.trainer.layers.activations import Tensor
from pipeline.trainer.layers.fields import field_vectors
from pipeline.trainer.layers.gather import gather
from pipeline.trainer.layers.mlp import Mlp
from pipeline.trainer.models.batch import Batch, Prediction
from pipeline.trainer.models.interests import DinInterest, DsinInterest, PooledInterest

_INTERESTS = {"base": PooledInterest, "din": DinInterest, "dsin": DsinInterest}


def embedding_sizes(config: Config) -> dict[str, int]:
    """The width of each embedding table. A kind is added to its event, so it is as wide."""
    names = ["item", *(["user"] if config.model.user_id else [])]
    names += [name for name, feature in config.features.items() if not feature.is_number]
    sizes = {name: config.embedding_size(name) for name in names}
    return sizes | ({"kind": config.event_width} if config.data.event_kinds else {})


class Ranker(keras.Model):
    """Gives each impression's logit.

    The embedding tables are an argument, not weights: training passes only the rows that a batch
    uses, so a step costs the same whatever their size.
    """

    def __init__(self, config: Config, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.settings = settings = config.model
        width = config.event_width
        self.interest = _INTERESTS[settings.kind](settings, width)
        self.interest.build()
        inputs = sum(size for name, size in embedding_sizes(config).items() if name != "kind")
        inputs += 2 * sum(feature.is_number for feature in config.features.values())
        inputs += self.interest.outputs * width * (2 if settings.match else 1)
        self.mlp = Mlp(settings.mlp, settings.activation, settings.dropout)
        self.mlp.build((None, inputs))
        self.built = True

    def call(
        self, batch: Batch, tables: Mapping[str, Tensor], training: bool = False
    ) -> Prediction:
        items = ops.concatenate(field_vectors(batch.item_fields, tables), axis=1)
        candidates = gather(items, batch.candidate)
        events = sum(field_vectors(batch.event_fields, tables), gather(items, batch.event_item))
        parts = [candidates, *field_vectors(batch.impression_fields, tables)]
        if batch.user_fields:
            users = ops.concatenate(field_vectors(batch.user_fields, tables), axis=1)
            parts.append(gather(users, batch.history))
        interests, attention = self.interest(candidates, events, batch, training=training)
        parts += interests
        if self.settings.match:
            parts += [interest * candidates for interest in interests]
        return Prediction(self.mlp(ops.concatenate(parts, axis=1), training=training), attention)
