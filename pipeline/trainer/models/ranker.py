"""The whole network: embeddings, an interest, and a final MLP for each label."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from pipeline.config import Config
from pipeline.errors import ConfigError
from pipeline.fields import item_features, request_fields
from pipeline.interest import Attended, History, Reach, Shared
from pipeline.trainer.layers.backend import Tensor, gather
from pipeline.trainer.layers.experts import Experts
from pipeline.trainer.layers.fields import Projection, Scaler, embed
from pipeline.trainer.layers.mlp import Mlp
from pipeline.trainer.layers.similar_events import SimilarEvents
from pipeline.trainer.layers.slot_tower import SlotTower
from pipeline.trainer.models.batch import Batch, Prediction
from pipeline.trainer.models.kinds import make_interest
from pipeline.trainer.models.signals import counted_kinds, signal_vectors, signal_width


def embedding_sizes(config: Config) -> dict[str, int]:
    """The width of each embedding table. A kind is added to its event, so it is as wide."""
    fields = [*request_fields(config), *item_features(config)]
    names = [field.name for field in fields if field.is_embedded or field.type == "id"]
    return {
        name: config.event_width if name == "kind" else config.embedding_size(name)
        for name in names
        if name != "user" or config.model.user_id
    }


class Ranker(keras.Model):
    """Gives each impression's logits.

    The embedding tables are an argument, not weights: training passes only the rows that a batch
    uses, so a step costs the same whatever their size.
    """

    def __init__(
        self,
        config: Config,
        scalers: Mapping[str, Sequence[float]] | None = None,
        vector_sizes: Mapping[str, int] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.settings = settings = config.model
        self.interest = make_interest(config)
        wanted = self.interest.reach
        self.reach = Reach(min(wanted.events, config.data.max_events), wanted.sessions)
        trial = self._tried_interest()
        self.attention_names = list(_attention(trial))
        self.scalers = {
            name: Scaler((scalers or {}).get(name, (0, 1)), name=f"{name}.scaler")
            for name, feature in config.features.items()
            if feature.is_number
        }
        self.projections = {
            name: Projection(size, config.embedding_size(name), name=f"{name}.projection")
            for name, size in (vector_sizes or {}).items()
        }
        inputs = sum(size for name, size in embedding_sizes(config).items() if name != "kind")
        inputs += sum(map(config.embedding_size, config.vectors))
        inputs += 2 * len(self.scalers) + signal_width(config)
        inputs += len(trial.interests) * config.event_width * (2 if settings.match else 1)
        self.similar = SimilarEvents(name="similar") if settings.similar_events else None
        if self.similar:
            self.similar.build((None, config.event_width))
            inputs += 2 * counted_kinds(config) * config.event_width
        self._build_heads(config, inputs)
        self.built = True

    def _build_heads(self, config: Config, inputs: int) -> None:
        """With several objectives, experts take the place of the MLP's first layer."""
        model, labels, widths = config.model, config.labels, config.model.mlp
        self.experts = None
        if len(labels) > 1:
            width = math.ceil(widths[0] / 2)
            self.experts = Experts(model.experts, width, len(labels), name="experts")
            self.experts.build((None, inputs))
            inputs, widths = width, widths[1:] or widths
        self.heads, self.slot_towers = {}, {}
        for label in labels:
            name = label.key.replace("/", ".")
            head = Mlp(widths, model.activation, model.dropout, name=f"{name}.head")
            head.build((None, inputs))
            self.heads[label.key] = head
            if config.data.columns.position and not label.after:
                self.slot_towers[label.key] = SlotTower(name=f"{name}.slots")

    def call(
        self, batch: Batch, tables: Mapping[str, Tensor], training: bool = False
    ) -> Prediction:
        layers: dict[str, keras.Layer] = {**self.scalers, **self.projections}

        def vectors_of(fields: Mapping[str, Tensor]) -> list[Tensor]:
            return [
                embed(values, tables[name]) if name in tables else layers[name](values)
                for name, values in sorted(fields.items())
            ]

        vectors, event = ops.concatenate(vectors_of(batch.item_fields), axis=1), batch.event
        if batch.event_fields:
            kinded = sum(vectors_of(batch.event_fields), gather(vectors, batch.kinded_item))
            event += ops.shape(vectors)[0]
            vectors = ops.concatenate([vectors, kinded])
        candidates = gather(vectors, batch.candidate)
        shared = Shared(
            vectors, batch.candidate, batch.history, event, batch.mask, batch.age, batch.wait
        )
        attended = self.interest(candidates, history=History(shared), training=training)

        parts = [candidates, *vectors_of(batch.impression_fields), *signal_vectors(batch.signals)]
        if batch.user_fields:
            users = ops.concatenate(vectors_of(batch.user_fields), axis=1)
            parts.append(gather(users, batch.history))
        parts += attended.interests
        if self.settings.match:
            parts += [interest * candidates for interest in attended.interests]
        if self.similar:
            similar, real = batch.signals["similar"], batch.signals["is_similar"]
            parts.append(self.similar(candidates, vectors, similar, real, training=training))
        inputs = ops.concatenate(parts, axis=1)
        own_inputs = self.experts(inputs) if self.experts else [inputs]
        logits = {
            key: head(own, training=training)
            for (key, head), own in zip(self.heads.items(), own_inputs, strict=True)
        }
        seen = {key: tower.logits() for key, tower in self.slot_towers.items()}
        return Prediction(logits, seen, _attention(attended))

    def _tried_interest(self) -> Attended:
        """Builds the interest by a trial on two impressions, and holds it to the contract."""
        width, shape, each = (
            self.interest.width,
            (2, *self.reach.shape),
            np.arange(2, dtype="int32"),
        )
        vectors, event = np.ones((2, width), "float32"), np.zeros(shape, "int32")
        ages, waits = np.zeros(shape, "float32"), np.ones(2, "float32")
        trial = Shared(*map(ops.array, (vectors, each, each, event, event == 0, ages, waits)))
        result = self.interest(trial.vectors, history=History(trial), training=False)
        if not (
            isinstance(result, Attended)
            and all(tuple(interest.shape) == (2, width) for interest in result.interests)
            and all(tuple(each.shape) == shape[:2] for each in _attention(result).values())
        ):
            found = keras.tree.map_structure(lambda each: getattr(each, "shape", each), result)
            raise ConfigError(
                f"model.kind: for 2 impressions, {self.settings.kind} must return Attended with a "
                f"list of interests of the shape {(2, width)}, and attention of {shape[:2]}. "
                f"It returned {found}."
            )
        return result


def check_own_interest(config: Config) -> None:
    """Raises ConfigError for a class of the user's that training would refuse."""
    space = config.tuning.space if config.tuning else {}
    tuned = [config.changed({key: value}) for key, values in space.items() for value in values]
    for each in (config, *tuned):
        if not each.model.is_built_in:
            Ranker(each)


def _attention(attended: Attended) -> dict[str, Tensor]:
    named = {"attention": attended.attention, "evolved_attention": attended.evolved_attention}
    return {name: weights for name, weights in named.items() if weights is not None}
