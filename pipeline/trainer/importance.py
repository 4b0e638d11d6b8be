"""Permutation importance: how much worse validation gets when one input is shuffled."""

from collections.abc import Iterator

import numpy as np
import tensorflow as tf

from pipeline.config import Config
from pipeline.config.objectives import MAIN_LABEL
from pipeline.evaluation.metrics import Estimate, weights_of
from pipeline.manifest import Importance
from pipeline.trainer.calibration import Calibrations, final_logits
from pipeline.trainer.models.batch import FIELD_GROUPS, Batch
from pipeline.trainer.models.signals import counted_fields
from pipeline.trainer.validator import Validator
from pipeline.transform.encoder import take_rows
from serving.threads import side_by_side

_IMPRESSIONS = 4096
_OF_AN_ITEM = {
    "item_rate": "item click rate",
    "item_rates": "item rates of further objectives",
    "item_shown": "item impressions",
    "item_hours": "item age",
}


def importances(
    config: Config, validator: Validator, calibrations: Calibrations
) -> list[Importance]:
    """The largest first. Each is of the main objective, and paired by user on a sample."""
    random = np.random.default_rng(config.seed)
    chosen = random.permutation(len(validator.impressions))[:_IMPRESSIONS]
    rows, example = validator.impressions[chosen], validator.example_of(chosen)
    user, weights = rows["user"].rank("dense").to_numpy(), weights_of(rows)
    sign = np.where(rows[MAIN_LABEL] == 1, -1, 1)

    def loss(batch: Batch) -> Estimate:
        logits, seen, _ = validator.predict(example._replace(batch=batch))
        seen = take_rows(seen, example.slots)
        final = final_logits(config.labels[:1], logits, seen, calibrations, tf.nn.softplus)
        losses = np.logaddexp(0, sign * final[MAIN_LABEL].numpy())
        return Estimate.ratio(np.bincount(user, weights * losses), np.bincount(user, weights))

    usual, found = loss(example.batch), []
    shuffled = dict(_each_shuffled(config, example.batch, random))
    for name, without in zip(shuffled, side_by_side(loss, shuffled.values()), strict=True):
        rise = without.minus(usual)
        found.append(Importance(input=name, rise=rise.value, error=np.nan_to_num(rise.error)))
    return sorted(found, key=lambda each: -each.rise)


def _each_shuffled(
    config: Config, batch: Batch, random: np.random.Generator
) -> Iterator[tuple[str, Batch]]:
    def shuffled(*tensors: tf.Tensor) -> list[tf.Tensor]:
        order = random.permutation(len(tensors[0]))
        return [tf.gather(each, order) for each in tensors]

    for group in FIELD_GROUPS:
        fields = getattr(batch, group)
        for name, values in fields.items():
            yield name, batch._replace(**{group: fields | {name: shuffled(values)[0]}})
    event, mask, age = shuffled(batch.event, batch.mask, batch.age)
    yield "newest events", batch._replace(event=event, mask=mask, age=age)

    signals = batch.signals
    for name, title in _OF_AN_ITEM.items():
        if name in signals:
            yield title, batch._replace(signals=signals | {name: shuffled(signals[name])[0]})
    if "similar" in signals:
        similar, real = shuffled(signals["similar"], signals["is_similar"])
        yield (
            "similar events",
            batch._replace(signals=signals | {"similar": similar, "is_similar": real}),
        )
    if "counts" in signals:
        names, fields = ("counts", "seconds_since"), counted_fields(config)
        for number, field in enumerate(fields):
            mixed = {}
            for name, others in zip(names, shuffled(*map(signals.get, names)), strict=True):
                mixed[name] = signals[name].numpy()
                mixed[name][:, number] = others[:, number]
            title = f"counts by {field}" if field else "counts of all events"
            yield title, batch._replace(signals=signals | mixed)
