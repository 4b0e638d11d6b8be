"""The TFX component that turns raw logs into blocks."""

import json

import apache_beam as beam
from tensorflow_transform.tf_metadata import schema_utils
from tfx import v1 as tfx
from tfx.dsl.component.experimental.annotations import (
    BeamComponentParameter,
    OutputArtifact,
    Parameter,
)
from tfx.types import artifact_utils
from tfx.types.standard_artifacts import Examples, Schema
from tfx.utils import io_utils

from pipeline.components.artifacts import DataSummary
from pipeline.components.ingestion.flow import ingest
from pipeline.config import Config
from pipeline.config.values import parse_duration
from pipeline.records import BLOCK_SPLITS, CATALOG, block_fields, page_fields
from pipeline.transform.schema import feature_spec


@tfx.dsl.components.component(use_beam=True)
def ClickLogExampleGen(
    settings: Parameter[str],
    other_cuts: Parameter[str],
    fingerprint: Parameter[str],
    examples: OutputArtifact[Examples],
    schema: OutputArtifact[Schema],
    summary: OutputArtifact[DataSummary],
    beam_pipeline: BeamComponentParameter[beam.Pipeline] = None,
) -> None:
    """`fingerprint` covers the files and the code, so that TFX's cache sees a change in either.

    The schema follows from the config, so a field that happens to be empty keeps its type.
    """
    config = Config.model_validate_json(settings)
    splits = [*BLOCK_SPLITS, CATALOG]
    examples.split_names = artifact_utils.encode_split_names(splits)
    folders = {split: artifact_utils.get_split_uri([examples], split) for split in splits}
    cuts = [(parse_duration(delay), events) for delay, events in json.loads(other_cuts)]
    ingest(config, lambda: beam.Pipeline(options=beam_pipeline.options), summary.uri, folders, cuts)
    spec = feature_spec(block_fields(config) | page_fields(config))
    io_utils.write_pbtxt_file(
        f"{schema.uri}/schema.pbtxt", schema_utils.schema_from_feature_spec(spec)
    )
