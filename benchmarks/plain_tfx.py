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

from benchmarks.peers.timing import BATCH
from pipeline.config import Config
from pipeline.evaluation.blocks import Blocks, read_catalog, split_blocks
from pipeline.ingestion.runner_options import beam_args
from pipeline.ingestion.writing import as_lists
from pipeline.records import BLOCK_SPLITS, TRAIN, VALIDATION


def write_ready_records(examples_dir: str, folder: Path, feature: str) -> None:
    """Unfolds dinflow's blocks. This is not timed: plain TFX starts from ready records."""
    category = read_catalog(examples_dir).select("item", category=f"catalog/{feature}")
    for split in BLOCK_SPLITS:
        (folder / split).mkdir(parents=True)
        with tf.io.TFRecordWriter(str(folder / split / "records")) as writer:
            for blocks in split_blocks(examples_dir, split):
                for example in RecordBatchToExamples(_unfolded(blocks, category)):
                    writer.write(example)


def _unfolded(blocks: Blocks, category: pl.DataFrame) -> pa.RecordBatch:
    block, time = (blocks.impressions[name].to_numpy() for name in ("block", "time"))
    end = blocks.events_before(block, time)
    history = tf.ragged.range(np.maximum(blocks.events_before(block, 0 * time), end - 50), end)
    shown, events = (
        table.join(category, on="item", maintain_order="left")
        for table in (blocks.impressions, blocks.events.select(item="event/item"))
    )
    each = np.arange(len(shown) + 1)
    columns = {name: as_lists(shown[name], each) for name in ("user", "item", "category", "label")}
    for copies in events[history.values.numpy()]:
        columns[f"history_{copies.name}"] = as_lists(copies, history.row_splits)
    return pa.RecordBatch.from_pydict(columns)


def preprocessing_fn(inputs: dict[str, tf.SparseTensor]) -> dict[str, Any]:
    outputs = {"label": inputs["label"]}
    for names in (["user"], ["item", "history_item"], ["category", "history_category"]):
        tokens = tf.concat([inputs[name].values for name in names], axis=0)
        vocabulary = tft.vocabulary(tokens, frequency_threshold=2, vocab_filename=names[0])
        outputs |= {name: tft.apply_vocabulary(inputs[name], vocabulary) for name in names}
    return outputs


def run_plain_tfx(config: Config, records: Path, root: Path, sample_rate: float) -> None:
    """To its first batch, with dinflow's Beam runner and time-saving options."""
    splits = [tfx.proto.Input.Split(name=name, pattern=f"{name}/*") for name in BLOCK_SPLITS]
    example_gen = tfx.components.ImportExampleGen(str(records), tfx.proto.Input(splits=splits))
    examples = example_gen.outputs["examples"]
    options = tfdv.StatsOptions(
        experimental_use_sketch_based_topk_uniques=True, sample_rate=sample_rate
    )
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
    [graph] = root.glob("Transform/transform_graph/*")
    files = list(map(str, root.glob(f"Transform/transformed_examples/*/Split-{TRAIN}/*")))
    first = next(iter(tf.data.TFRecordDataset(files, "GZIP").batch(BATCH)))
    tf.io.parse_example(first, tft.TFTransformOutput(str(graph)).transformed_feature_spec())
