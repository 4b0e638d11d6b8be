"""The TFX component that describes ingestion's sample."""

from tfx.dsl.component.experimental.annotations import InputArtifact, OutputArtifact, Parameter
from tfx.dsl.component.experimental.decorators import component
from tfx.types import artifact_utils
from tfx.types.standard_artifacts import Examples, ExampleStatistics

from pipeline.evaluation.data_gate.statistics import STATISTICS_FILE, describe_split
from pipeline.storage import write_file


@component
def StatisticsGen(
    fingerprint: Parameter[str],
    examples: InputArtifact[Examples],
    statistics: OutputArtifact[ExampleStatistics],
) -> None:
    """`fingerprint` covers the code."""
    statistics.split_names = examples.split_names
    for split in artifact_utils.decode_split_names(examples.split_names):
        folder = artifact_utils.get_split_uri([statistics], split)
        write_file(folder, STATISTICS_FILE, describe_split(examples.uri, split).SerializeToString())
