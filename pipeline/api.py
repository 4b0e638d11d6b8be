"""dinflow from Python: load a config, check or run it, and get the TFX pipeline to extend."""

from typing import TYPE_CHECKING

from pipeline.config import Config, load_config
from pipeline.registry.releases import promote
from pipeline.registry.start import Start
from pipeline.report.outcome import Outcome
from pipeline.runners.checking import check_data as check
from pipeline.runners.local import run
from pipeline.runners.scoring import score_version as score

if TYPE_CHECKING:
    from tfx import v1 as tfx

__all__ = ["Config", "Outcome", "check", "load_config", "promote", "run", "score", "tfx_pipeline"]


def tfx_pipeline(config: Config) -> "tfx.dsl.Pipeline":
    """The pipeline of one run, for the data and the live version as they are now."""
    from pipeline.definition import build_pipeline

    return build_pipeline(config, Start.now(config))
