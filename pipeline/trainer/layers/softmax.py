"""Softmax over the real entries of a history. With none, every weight is zero."""

from keras import ops

from pipeline.trainer.layers.activations import Tensor
from pipeline.trainer.layers.gather import gather

FAR_BELOW = -1e4  # its exponential is exactly zero


def masked_softmax(logits: Tensor, mask: Tensor) -> Tensor:
    """Over the last axis. A false mask entry gets weight zero."""
    return ops.softmax(ops.where(mask, logits, FAR_BELOW)) * ops.cast(mask, logits.dtype)


def segment_softmax(logits: Tensor, segment: Tensor, segments: Tensor) -> Tensor:
    """Over the rows that share a segment number."""
    top = ops.stop_gradient(ops.segment_max(logits, segment, segments))
    weights = ops.exp(logits - gather(top, segment))
    return weights / gather(ops.segment_sum(weights, segment, segments), segment)
