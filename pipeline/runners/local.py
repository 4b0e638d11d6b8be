"""Runs the pipeline on this machine. TFX is imported only once there is work for it."""

import gc
import logging
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from pipeline.components import versions
from pipeline.components.ingestion.fingerprint import data_fingerprint
from pipeline.components.ingestion.probe import probe
from pipeline.components.report.outcome import OUTCOME_FILE, Outcome, earlier_outcomes
from pipeline.config import Config
from pipeline.errors import DinflowError
from pipeline.fingerprints import model_fingerprint
from pipeline.runners.lock import exclusive
from pipeline.storage import read_file

if TYPE_CHECKING:
    from pipeline.components.lineage import Step

log = logging.getLogger(__name__)


def run(config: Config) -> Outcome:
    """Trains, evaluates and, if the gates agree, pushes."""
    probe(config)
    with exclusive(config):
        fingerprint = data_fingerprint(config)
        if outcome := unchanged(config, fingerprint):
            return outcome
        steps = run_components(config, fingerprint)
        written = read_file(steps["Report"].outputs["report"], OUTCOME_FILE)
        outcome = Outcome.model_validate_json(written)
    return outcome.model_copy(update={"seconds": {n: step.seconds for n, step in steps.items()}})


def unchanged(config: Config, fingerprint: str) -> Outcome | None:
    """The outcome, if this run would only train the live model or a rolled-back one again."""
    wanted, live = model_fingerprint(config, fingerprint), versions.live_version(config)
    for version in reversed(versions.all_versions(config)):
        release = (version == live or version.rolled_back) and version.release
        if not (live and release and release.fingerprint == wanted):
            continue
        fate = "was rolled back" if version.rolled_back else "is live"
        reports = [o.report for o in earlier_outcomes(config) if o.version == live.number]
        live_release = live.release
        return Outcome(
            status="unchanged",
            reason=f"Data, config and code are those of version {version.number}, which {fate}.",
            version=live.number,
            model_dir=str(live.folder),
            report=reports[-1] if reports else None,
            finished=versions.now(),
            test=live_release.evaluation.overall.candidate if live_release else None,
            ranks_only=config.data.negatives > 0,
        )
    return None


@contextmanager
def prepared(config: Config, until: str) -> "Iterator[dict[str, Step]]":
    """Runs the pipeline as far as one component, and keeps other runs from pruning its outputs."""
    probe(config)
    with exclusive(config):
        yield run_components(config, data_fingerprint(config), until)


def run_components(config: Config, fingerprint: str, until: str | None = None) -> "dict[str, Step]":
    """Runs the pipeline under LocalDagRunner. The caller holds the lock."""
    log.info("Loading TensorFlow and TFX")
    with _rare_collections(), _no_arguments():
        return _run_components(config, fingerprint, until)


@contextmanager
def _no_arguments() -> Iterator[None]:
    """TFX parses the calling program's command line as its own, and fails on a `-v`."""
    arguments, sys.argv = sys.argv, sys.argv[:1]
    try:
        yield
    finally:
        sys.argv = arguments


@contextmanager
def _rare_collections() -> Iterator[None]:
    """The frameworks make millions of objects, and Python's collector keeps walking them all."""
    thresholds = gc.get_threshold()
    gc.set_threshold(200_000, 20, 20)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


def _run_components(config: Config, fingerprint: str, until: str | None) -> "dict[str, Step]":
    from tfx.orchestration.local.local_dag_runner import LocalDagRunner

    from pipeline.components import lineage
    from pipeline.definition import build_pipeline
    from pipeline.trainer.devices import prepare_devices

    if until is None:
        prepare_devices(config.training)
    pipeline = build_pipeline(config, fingerprint, until)
    lineage.prune_artifacts(config)
    with _progress():
        LocalDagRunner().run(pipeline)
    [steps] = lineage.recent_runs(config, 1)
    # LocalDagRunner returns normally when a component could not find its inputs.
    if skipped := [each.id for each in pipeline.components if each.id not in steps]:
        raise DinflowError(f"{skipped[0]} did not run. See the log in {config.pipeline_dir}/logs.")
    lineage.prune_artifacts(config)
    return steps


@contextmanager
def _progress() -> Iterator[None]:
    """LocalDagRunner has no hooks, but it logs each component's start and end."""
    started, reused = 0.0, False

    def watch(record: logging.LogRecord) -> bool:
        nonlocal started, reused
        if record.msg == "Component %s is running.":
            started, reused = time.perf_counter(), False
        elif str(record.msg).startswith("A cached execution"):
            reused = True
        elif record.msg == "Component %s is finished.":
            took = "reused" if reused else f"{time.perf_counter() - started:5.1f} s"
            log.info("%-19s %7s", record.getMessage().split()[1], took)
        return record.levelno >= logging.WARNING

    from absl import logging as absl_logging

    logger, verbosity = absl_logging.get_absl_logger(), absl_logging.get_verbosity()
    absl_logging.set_verbosity(absl_logging.INFO)
    logger.addFilter(watch)
    try:
        yield
    finally:
        logger.removeFilter(watch)
        absl_logging.set_verbosity(verbosity)
