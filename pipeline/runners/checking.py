"""Reads the data as a run would, with neither TFX nor TensorFlow."""

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions

from pipeline.config import Config
from pipeline.evaluation.data_gate.refused_days import days_to_hold_back
from pipeline.ingestion.blocks.building import Output
from pipeline.ingestion.flow import ingest
from pipeline.ingestion.probe import make_plan
from pipeline.ingestion.runner_options import beam_args
from pipeline.ingestion.summary import Summary


def check_data(config: Config) -> Summary:
    """Leaves the summary and the rows set aside in the folder `check`."""
    plan = make_plan(config, refused_days=days_to_hold_back(config))
    options = PipelineOptions(beam_args(config))
    folder = config.pipeline_dir / "check"
    folder.mkdir(parents=True, exist_ok=True)
    return ingest(plan, lambda: beam.Pipeline(options=options), Output(str(folder), None))
