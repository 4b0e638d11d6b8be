"""The TFX component that turns raw logs into blocks."""

import json

import apache_beam as beam
import tensorflow as tf
from tensorflow_transform.tf_metadata import schema_utils
from tfx.dsl.component.experimental.annotations import (
    BeamComponentParameter,
    OutputArtifact,
    Parameter,
)
from tfx.dsl.component.experimental.decorators import component
from tfx.types import artifact_utils
from tfx.types.standard_artifacts import Examples, Schema
from tfx.utils import io_utils

from pipeline.components.artifacts import DataSummary
from pipeline.components.ingestion.flow import ingest
from pipeline.config import Config
from pipeline.config.values import parse_duration
from pipeline.records import BLOCK_SPLITS, CATALOG, TEST, TRAIN, block_fields, page_fields
from pipeline.transform.schema import feature_spec

_SAMPLED_SPLITS = [TRAIN, TEST]  # the oldest and the newest
_SAMPLED_BLOCKS = 1000  # of each


@component(use_beam=True)
def ClickLogExampleGen(
    settings: Parameter[str],
    other_cuts: Parameter[str],
    fingerprint: Parameter[str],
    examples: OutputArtifact[Examples],
    sample: OutputArtifact[Examples],
    schema: OutputArtifact[Schema],
    summary: OutputArtifact[DataSummary],
    beam_pipeline: BeamComponentParameter[beam.Pipeline] = None,
) -> None:
    """`fingerprint` covers the files and the code, so that TFX's cache sees a change in either.

    The schema follows from the config, so a field that happens to be empty keeps its type.
    `sample` is for StatisticsGen, whose time then does not grow with the log.
    """
    config = Config.model_validate_json(settings)
    splits = [*BLOCK_SPLITS, CATALOG]
    examples.split_names = artifact_utils.encode_split_names(splits)
    folders = {split: artifact_utils.get_split_uri([examples], split) for split in splits}
    cuts = [(parse_duration(delay), events) for delay, events in json.loads(other_cuts)]
    ingest(config, lambda: beam.Pipeline(options=beam_pipeline.options), summary.uri, folders, cuts)
    sample.split_names = artifact_utils.encode_split_names(_SAMPLED_SPLITS)
    for split in _SAMPLED_SPLITS:
        _copy_sample(folders[split], artifact_utils.get_split_uri([sample], split))
    spec = feature_spec(block_fields(config) | page_fields(config))
    io_utils.write_pbtxt_file(
        f"{schema.uri}/schema.pbtxt", schema_utils.schema_from_feature_spec(spec)
    )


def _copy_sample(split_dir: str, sample_dir: str) -> None:
    """Takes blocks from each file in turn. Users are spread over the files by a hash."""
    files = tf.data.Dataset.from_tensor_slices(sorted(tf.io.gfile.glob(f"{split_dir}/*")))
    blocks = files.interleave(lambda file: tf.data.TFRecordDataset(file, "GZIP"), cycle_length=16)
    tf.io.gfile.makedirs(sample_dir)
    with tf.io.TFRecordWriter(f"{sample_dir}/sample.gz", "GZIP") as writer:
        for batch in blocks.batch(_SAMPLED_BLOCKS).take(1):
            for block in batch.numpy():
                writer.write(block)
