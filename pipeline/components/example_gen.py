"""The TFX component that turns raw logs into blocks."""

from datetime import date, timedelta

import apache_beam as beam
from pydantic import BaseModel
from tfx.dsl.component.experimental.annotations import (
    BeamComponentParameter,
    OutputArtifact,
    Parameter,
)
from tfx.dsl.component.experimental.decorators import component
from tfx.types import artifact_utils
from tfx.types.standard_artifacts import Examples

from pipeline.components.artifacts import DataSummary
from pipeline.config import Config
from pipeline.ingestion.blocks.building import Output
from pipeline.ingestion.fingerprint import InputFiles
from pipeline.ingestion.flow import ingest
from pipeline.ingestion.probe import make_plan
from pipeline.records import BLOCK_SPLITS, CATALOG, DAYS, own_splits


class Reading(BaseModel):
    """What a run settled about its data when it began."""

    files: InputFiles = InputFiles()
    refused_days: dict[date, int] = {}
    other_cuts: list[tuple[timedelta, int]] = []


@component(use_beam=True)
def ClickLogExampleGen(
    settings: Parameter[str],
    reading: Parameter[str],
    fingerprint: Parameter[str],
    examples: OutputArtifact[Examples],
    sample: OutputArtifact[Examples],
    summary: OutputArtifact[DataSummary],
    beam_pipeline: BeamComponentParameter[beam.Pipeline] = None,
) -> None:
    """`fingerprint` covers the code, so that TFX's cache sees a change in it.

    `sample` is for StatisticsGen, whose time then does not grow with the log.
    """
    config, settled = Config.model_validate_json(settings), Reading.model_validate_json(reading)
    output = Output(
        summary.uri,
        _split_dirs(examples, [*BLOCK_SPLITS, *own_splits(config), CATALOG]),
        tuple(settled.other_cuts),
        sample_dirs=_split_dirs(sample, [*BLOCK_SPLITS, DAYS]),
    )
    plan = make_plan(config, settled.files.sizes, settled.refused_days, settled.files.forgotten)
    ingest(plan, lambda: beam.Pipeline(options=beam_pipeline.options), output)
    settled.files.verify()


def _split_dirs(examples: Examples, splits: list[str]) -> dict[str, str]:
    examples.split_names = artifact_utils.encode_split_names(splits)
    return {split: artifact_utils.get_split_uri([examples], split) for split in splits}
