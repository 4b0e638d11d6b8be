"""The usual TFX layout: one record for each impression, with a copy of its history."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import tensorflow as tf
import tensorflow_data_validation as tfdv
import tensorflow_transform as tft
from tfx import v1 as tfx
from tfx_bsl.coders.example_coder import RecordBatchToExamples

from pipeline.components.evaluation.scoring import split_batches, table_of
from pipeline.components.ingestion.runner_options import beam_args
from pipeline.components.ingestion.writing import as_lists
from pipeline.config import Config
from pipeline.records import BLOCK_SPLITS, CATALOG, TRAIN, VALIDATION
from pipeline.trainer.export.raw_blocks import parse_blocks
from pipeline.transform.history import history_ends


def write_ready_records(config: Config, examples_dir: str, folder: Path) -> None:
    """Unfolds dinflow's blocks. This is not timed: plain TFX starts from ready records."""
    pages = split_batches(examples_dir, CATALOG)
    category = dict(
        row for page in pages for row in table_of(page, ["catalog_item", "catalog/category"]).rows()
    )
    for split in BLOCK_SPLITS:
        (folder / split).mkdir(parents=True)
        with tf.io.TFRecordWriter(str(folder / split / "records")) as writer:
            for records in split_batches(examples_dir, split):
                for example in RecordBatchToExamples(_unfolded(config, records, category)):
                    writer.write(example)


def _unfolded(config: Config, records: list[bytes], category: dict[str, str]) -> pa.RecordBatch:
    blocks, table = parse_blocks(config, records), table_of(records, ["item", "user", "label"])
    end = history_ends(blocks.event_block, blocks.event_time, blocks.block, blocks.time).numpy()
    start = np.maximum(np.searchsorted(blocks.event_block, blocks.block), end - 50)
    history = tf.ragged.range(start, end)
    events = [item.decode() for item in blocks.event_fields["item"].numpy()]
    columns = {}
    for name, values in {
        "user": table["user"].to_list(),
        "item": table["item"].to_list(),
        "category": [category[item] for item in table["item"]],
        "label": table["label"].to_list(),
    }.items():
        columns[name] = as_lists(pl.Series(values), np.arange(len(table) + 1))
    for name, values in {"item": events, "category": [category[e] for e in events]}.items():
        copies = pl.Series(values, dtype=pl.String).gather(history.values.numpy())
        columns[f"history_{name}"] = as_lists(copies, history.row_splits)
    return pa.RecordBatch.from_pydict(columns)


def preprocessing_fn(inputs: dict[str, tf.SparseTensor]) -> dict[str, Any]:
    outputs = {"label": inputs["label"]}
    for names in (["user"], ["item", "history_item"], ["category", "history_category"]):
        tokens = tf.concat([inputs[name].values for name in names], axis=0)
        vocabulary = tft.vocabulary(tokens, frequency_threshold=2, vocab_filename=names[0])
        outputs |= {name: tft.apply_vocabulary(inputs[name], vocabulary) for name in names}
    return outputs


def run_plain_tfx(config: Config, records: Path, root: Path) -> None:
    """With the same Beam runner and the same time-saving options as dinflow."""
    splits = [tfx.proto.Input.Split(name=name, pattern=f"{name}/*") for name in BLOCK_SPLITS]
    example_gen = tfx.components.ImportExampleGen(str(records), tfx.proto.Input(splits=splits))
    examples = example_gen.outputs["examples"]
    options = tfdv.StatsOptions(experimental_use_sketch_based_topk_uniques=True)
    statistics = tfx.components.StatisticsGen(examples, stats_options=options)
    schema = tfx.components.SchemaGen(statistics.outputs["statistics"], infer_feature_shape=False)
    transform = tfx.components.Transform(
        examples,
        schema.outputs["schema"],
        preprocessing_fn=f"{__name__}.preprocessing_fn",
        splits_config=tfx.proto.SplitsConfig(analyze=[TRAIN], transform=[TRAIN, VALIDATION]),
        disable_analyzer_cache=True,
        disable_statistics=True,
    )
    metadata = tfx.orchestration.metadata.sqlite_metadata_connection_config(f"{root}/mlmd.sqlite")
    pipeline = tfx.dsl.Pipeline(
        pipeline_name="plain",
        pipeline_root=str(root),
        components=[example_gen, statistics, schema, transform],
        metadata_connection_config=metadata,
        beam_pipeline_args=beam_args(config),
    )
    tfx.orchestration.LocalDagRunner().run(pipeline)
