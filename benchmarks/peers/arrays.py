"""A split as the peers want it: ready indices, with a padded history in every row."""

from collections import defaultdict
from pathlib import Path

import numpy as np
import tensorflow as tf

from pipeline.config import Config
from pipeline.records import block_fields
from pipeline.trainer.batches import in_order
from pipeline.trainer.encoded_log import draw_batch, take_rows
from pipeline.trainer.export.raw_blocks import RawBlocks
from pipeline.trainer.models.batch import Batch
from pipeline.trainer.training_data import Split, TrainingData
from pipeline.transform.history import enumerate_runs
from pipeline.transform.schema import feature_spec


def parse_blocks(config: Config, records: list[bytes]) -> RawBlocks:
    """Stored blocks, for the served model to encode: Transform leaves the test split raw."""
    parsed = tf.io.parse_example(records, feature_spec(block_fields(config)))

    def fields(prefix: str) -> dict[str, tf.Tensor]:
        names = (name for name in parsed if name.startswith(prefix))
        return {name.removeprefix(prefix): parsed[name].values for name in names}

    return RawBlocks(
        user_fields=fields("user/") | {"user": parsed["user"].values},
        event_block=enumerate_runs(parsed["event_time"].row_lengths())[0],
        event_time=parsed["event_time"].values,
        event_fields=fields("event/"),
        block=enumerate_runs(parsed["time"].row_lengths())[0],
        item=parsed["item"].values,
        time=parsed["time"].values,
        context_fields=fields("context/"),
    )


def write_arrays(config: Config, data: TrainingData, split: Split, file: str | Path) -> None:
    """A multi-valued feature is cut to its first value, as the peers' histories take no lists."""
    parts = defaultdict(list)
    for chosen in in_order(len(split.label), 50_000):
        batch, _ = draw_batch(config, split.log, tf.constant(chosen))
        fields = take_rows(batch.item_fields, batch.candidate) | batch.impression_fields
        for name, values in (fields | take_rows(batch.user_fields, batch.history)).items():
            group = "number" if values.dtype.is_floating else "field"
            parts[f"{group}/{name}"].append(np.nan_to_num(_first(values)))
        place, shape, length = _places(config, batch)
        history = batch.history.numpy()
        for name, values in take_rows(batch.item_fields, batch.event_item).items():
            padded = np.zeros((len(length), *shape), np.int32)
            padded[(batch.event_history.numpy(), *place)] = _first(values)
            parts[f"history/{name}"].append(padded[history])
        parts["length"].append(length[history])
    arrays = {name: np.concatenate(pieces) for name, pieces in parts.items()}
    rows = {f"rows/{name}": data.encoding.table_rows(name) for name in data.encoding.vocabularies}
    np.savez(file, label=split.label.astype(np.float32), user=split.user, **arrays, **rows)


def _first(values: tf.Tensor) -> np.ndarray:
    return values.numpy() if values.shape.rank == 1 else values.numpy()[:, 0]


def _places(config: Config, batch: Batch) -> tuple[tuple, tuple, np.ndarray]:
    """Each event's place in its padded history, that history's shape, and its real length."""
    model, layout = config.model, batch.layout
    if model.kind == "dsin":
        session = (layout.slot.numpy() % model.sessions)[layout.event_session.numpy()]
        shape = (model.sessions, model.session_length)
        return (session, layout.event_position.numpy()), shape, layout.real_sessions.numpy().sum(1)
    history = batch.event_history.numpy()
    place = np.arange(len(history)) - np.searchsorted(history, history)
    return (place,), (model.history_length,), batch.history_length.numpy()
