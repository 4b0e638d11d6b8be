"""Reads a run's artifacts into the contents of its report."""

import logging
import traceback

from pipeline.config import Config
from pipeline.evaluation.results import Evaluation
from pipeline.ingestion.summary import Summary
from pipeline.manifest import Manifest
from pipeline.report.attention import explain_test_split
from pipeline.report.contents import Contents
from pipeline.report.outcome import Outcome, earlier_outcomes

log = logging.getLogger(__name__)


def gather(
    config: Config,
    outcome: Outcome,
    evaluation: Evaluation,
    *,
    model_dir: str,
    examples_dir: str,
    summary_dir: str,
    reused: list[str],
) -> Contents:
    try:
        histories = explain_test_split(config, model_dir, examples_dir)
    except Exception as error:  # a model that cannot run is one whose report is needed
        traceback.print_exc()
        log.warning("The report shows no attention: %s.", type(error).__name__)
        histories = None
    return Contents(
        config=config,
        outcome=outcome,
        evaluation=evaluation,
        training=Manifest.read(model_dir),
        data=Summary.read(summary_dir),
        histories=histories,
        reused=reused,
        earlier=[each for each in earlier_outcomes(config) if each.finished != outcome.finished],
    )
