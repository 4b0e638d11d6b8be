"""The TFX component that makes the encoder's graph."""

from tfx.dsl.component.experimental.annotations import InputArtifact, OutputArtifact, Parameter
from tfx.dsl.component.experimental.decorators import component
from tfx.types.standard_artifacts import Examples, TransformGraph

from pipeline.config import Config
from pipeline.evaluation.blocks import split_files
from pipeline.records import CATALOG
from pipeline.transform.graph import write_graph


@component
def Transform(
    settings: Parameter[str],
    fingerprint: Parameter[str],
    examples: InputArtifact[Examples],
    transform_graph: OutputArtifact[TransformGraph],
) -> None:
    """It writes no examples: the Trainer applies the graph as it streams the raw blocks."""
    config = Config.model_validate_json(settings)
    write_graph(config, split_files(examples.uri, CATALOG), transform_graph.uri)
