"""A split as the peers want it: ready indices, with a padded history in every row."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import tensorflow as tf

from pipeline.config import Config
from pipeline.config.objectives import MAIN_LABEL
from pipeline.trainer.models.batch import Batch
from pipeline.trainer.models.ranker import Ranker
from pipeline.trainer.stream.drawing import Drawer
from pipeline.trainer.stream.training_data import TrainingData
from pipeline.trainer.stream.windows import Window
from pipeline.transform.encoder import take_rows

_AT_ONCE = 50_000


def write_arrays(
    config: Config, data: TrainingData, windows: Iterable[Window], file: str | Path
) -> None:
    ranker, parts = Ranker(config, data.encoder.scalers), defaultdict(list)
    for window in windows:
        drawer, count = Drawer(config, ranker.reach, window.log), len(window.impressions)
        parts["label"].append(window.impressions[MAIN_LABEL].to_numpy().astype(np.float32))
        for start in range(0, count, _AT_ONCE):
            batch, _ = drawer.draw(tf.range(start, min(start + _AT_ONCE, count)))
            for name, values in _arrays(ranker, batch):
                parts[name].append(values)
    arrays = {name: np.concatenate(pieces) for name, pieces in parts.items()}
    sizes = {f"rows/{name}": rows for name, rows in data.encoder.table_rows.items()}
    np.savez_compressed(file, kind=config.model.kind, **arrays, **sizes)


def _arrays(ranker: Ranker, batch: Batch) -> Iterator[tuple[str, np.ndarray]]:
    fields = take_rows(batch.item_fields, batch.candidate) | batch.impression_fields
    for name, values in (fields | take_rows(batch.user_fields, batch.history)).items():
        if name in ranker.scalers:
            yield f"number/{name}", ranker.scalers[name](values)[:, 0].numpy()
        else:
            yield f"field/{name}", _first(values)
    history, mask = batch.history.numpy(), batch.mask.numpy()
    event_item = tf.gather(batch.kinded_item, batch.event) if batch.event_fields else batch.event
    for name, values in batch.item_fields.items():
        yield f"history/{name}", (_first(values)[event_item] * mask)[history]
    yield "length", (mask[:, :, 0] if ranker.reach.sessions else mask).sum(1)[history]


def _first(values: tf.Tensor) -> np.ndarray:
    """A multi-valued feature is cut to its first value, as the peers' histories take no lists."""
    return (values if values.shape.rank == 1 else values[:, 0]).numpy().astype(np.int32)
