"""Softmax over the real entries of a history. With none, every weight is zero."""

from keras import ops

from pipeline.trainer.layers.backend import Tensor

FAR_BELOW = -1e4  # its exponential is exactly zero


def masked_softmax(logits: Tensor, mask: Tensor) -> Tensor:
    """Over the last axis. A false mask entry gets weight zero."""
    return ops.softmax(ops.where(mask, logits, FAR_BELOW)) * ops.cast(mask, logits.dtype)
