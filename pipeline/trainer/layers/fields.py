"""Turns encoded features into vectors."""

from collections.abc import Mapping

from keras import ops

from pipeline.trainer.layers.activations import Tensor
from pipeline.trainer.layers.gather import gather

_LARGEST_NUMBER = 5.0  # standard deviations


def field_vectors(fields: Mapping[str, Tensor], tables: Mapping[str, Tensor]) -> list[Tensor]:
    """One [rows, width] for each field, in the order of their names."""
    return [
        embed(values, tables[name]) if name in tables else impute(values)
        for name, values in sorted(fields.items())
    ]


def embed(ids: Tensor, table: Tensor) -> Tensor:
    """Looks up [rows], or averages [rows, values] over the ids that are not 0, the padding."""
    vectors = gather(table, ids)
    if len(ids.shape) == 1:
        return vectors
    real = ops.cast(ids > 0, vectors.dtype)
    weights = real / ops.maximum(ops.sum(real, axis=1, keepdims=True), 1)
    return ops.sum(vectors * weights[:, :, None], axis=1)


def impute(number: Tensor) -> Tensor:
    """A scaled number, clipped, with the mean in place of NaN; and whether it was missing."""
    missing = ops.isnan(number)
    value = ops.clip(ops.where(missing, 0.0, number), -_LARGEST_NUMBER, _LARGEST_NUMBER)
    return ops.stack([value, ops.cast(missing, value.dtype)], axis=1)
