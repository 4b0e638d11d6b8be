"""Reads the data as a run would, with neither TFX nor TensorFlow."""

from contextlib import nullcontext

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions

from pipeline.config import Config
from pipeline.evaluation.data_gate.refused_days import days_to_hold_back
from pipeline.ingestion.blocks.building import Output
from pipeline.ingestion.flow import ingest
from pipeline.ingestion.probe import make_plan
from pipeline.ingestion.runner_options import beam_args
from pipeline.ingestion.scratch import Scratch
from pipeline.ingestion.served.sealing import seal
from pipeline.ingestion.summary import Summary
from pipeline.runners.lock import exclusive
from serving.store.users import read_forgotten


def check_data(config: Config) -> Summary:
    """Leaves the summary and the rows set aside in the folder `check`."""
    with exclusive(config) if config.online.log else nullcontext():
        seal(config)
        return read_data(config)


def read_data(config: Config, profiles: Scratch | None = None) -> Summary:
    forgotten = read_forgotten(config.forgotten_file)
    plan = make_plan(config, refused_days=days_to_hold_back(config), forgotten=forgotten)
    folder = config.pipeline_dir / "check"
    folder.mkdir(parents=True, exist_ok=True)
    output = Output(str(folder), None, profiles=profiles)
    return ingest(plan, lambda: new_beam_pipeline(config), output)


def new_beam_pipeline(config: Config) -> beam.Pipeline:
    return beam.Pipeline(options=PipelineOptions(beam_args(config)))
