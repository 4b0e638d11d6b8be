"""The TFX component that sets the objectives' weights in a trained model."""

from tfx.dsl.component.experimental.annotations import InputArtifact, OutputArtifact, Parameter
from tfx.dsl.component.experimental.decorators import component
from tfx.types.standard_artifacts import Model
from tfx.utils.io_utils import copy_dir
from tfx.utils.path_utils import serving_model_dir

from pipeline.config import Config
from pipeline.manifest import MANIFEST_FILE, Manifest
from pipeline.storage import write_file
from pipeline.trainer.export.weights import WEIGHTS_FILE, weights_text


@component
def ScoreWeights(
    settings: Parameter[str], trained: InputArtifact[Model], model: OutputArtifact[Model]
) -> None:
    """The Trainer does not see them, so that a change of weights trains nothing."""
    config, folder = Config.model_validate_json(settings), serving_model_dir(model.uri)
    copy_dir(serving_model_dir(trained.uri), folder)
    write_file(folder, f"assets/{WEIGHTS_FILE}", weights_text(config).encode())
    manifest = Manifest.read(folder)
    weights = {f"objectives.{name}.weight": each.weight for name, each in config.objectives.items()}
    manifest.config = manifest.config.changed(weights)
    write_file(folder, MANIFEST_FILE, manifest.model_dump_json(indent=1).encode())
