"""The TFX component that proves a model servable before it is pushed."""

from pathlib import Path

import numpy as np
import tensorflow as tf
from tfx.dsl.component.experimental.annotations import InputArtifact, OutputArtifact
from tfx.dsl.component.experimental.decorators import component
from tfx.types.standard_artifacts import InfraBlessing, Model, ModelBlessing
from tfx.utils.path_utils import serving_model_dir

from pipeline.errors import DinflowError
from pipeline.evaluation.loading import loaded
from pipeline.registry.model_copies import on_disk

# Ops that run in this process but not in a stock TensorFlow Serving on a CPU.
_UNSERVABLE = ("PyFunc", "EagerPyFunc", "Xla", "_Xla", "Cudnn")


@component
def ServingCheck(
    model: InputArtifact[Model],
    blessing: InputArtifact[ModelBlessing],
    infra_blessing: OutputArtifact[InfraBlessing],
) -> None:
    blessed = blessing.get_int_custom_property("blessed")
    if blessed:
        with on_disk(serving_model_dir(model.uri)) as model_dir:
            check_servable(model_dir)
    infra_blessing.set_int_custom_property("blessed", blessed)


def check_servable(model_dir: Path) -> None:
    """Loads the model in a graph-mode Session, and runs its warm-up requests."""
    try:
        with loaded(model_dir) as model:
            unservable = sorted(op for op in model.op_types() if op.startswith(_UNSERVABLE))
            scores = [score for reply in model.warm_up() for score in _probabilities(reply)]
        if unservable:
            raise ValueError(f"it needs the ops {', '.join(unservable)}")
        if not scores or not all(np.all((score >= 0) & (score <= 1)) for score in scores):
            raise ValueError("its warm-up requests do not give probabilities")
    except (OSError, ValueError, RuntimeError, tf.errors.OpError) as error:
        raise DinflowError(f"{model_dir} cannot be served, so it was not pushed: {error}") from None


def _probabilities(reply: dict[str, np.ndarray]) -> list[np.ndarray]:
    """With several objectives, `score` is none."""
    return [values for name, values in reply.items() if "/" in name] or [reply["score"]]
