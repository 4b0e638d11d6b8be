"""Runs the pipeline on this machine. TFX is imported only once there is work for it."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from pipeline.config import Config
from pipeline.errors import DinflowError, GateRefusal
from pipeline.evaluation.results import Metrics
from pipeline.fingerprints import model_fingerprint
from pipeline.ingestion.probe import probe
from pipeline.registry import versions
from pipeline.registry.start import Start
from pipeline.report.outcome import Outcome, earlier_outcomes, read_outcome
from pipeline.runners.dag_runner import no_arguments, rare_collections, showing_progress
from pipeline.runners.lock import exclusive
from pipeline.runners.ownership import record_owner, refuse_anothers_folder

if TYPE_CHECKING:
    from pipeline.registry.lineage import Step

log = logging.getLogger(__name__)
_FATES = {"servable": "is live", "staged": "is staged", "rolled-back": "was rolled back"}


def run(config: Config) -> Outcome:
    """Trains, evaluates and, if the gates agree, pushes."""
    probe(config)
    with exclusive(config):
        refuse_anothers_folder(config)
        record_owner(config)
        start = Start.now(config)
        if outcome := unchanged(config, start.files.fingerprint):
            return outcome
        try:
            steps = _run_components(config, start)
        except GateRefusal as refusal:
            from pipeline.report.refusal import report_refusal

            refusal.report = report_refusal(config, str(refusal)).report
            raise
        from pipeline.registry.lineage import seconds

        return read_outcome(steps["Report"].outputs["report"], seconds(steps))


def unchanged(config: Config, fingerprint: str) -> Outcome | None:
    """The outcome, if this run would only train a live, staged or rolled-back model again."""
    wanted, live = model_fingerprint(config, fingerprint), versions.live_version(config)
    for version in reversed(versions.all_versions(config)):
        release = (version == live or version.state != "servable") and version.release
        if not (release and release.fingerprint == wanted):
            continue
        if release.data.held_back and config.gate.accept_changes:
            continue
        fate = _FATES[version.state]
        shown = live or version
        reports = [o.report for o in earlier_outcomes(config) if o.version == shown.number]
        overall = shown.release.evaluation.overall if shown.release else None
        return Outcome(
            status="unchanged",
            reason=f"Data, config and code are those of version {version.number}, which {fate}.",
            version=shown.number,
            model_dir=str(shown.folder),
            report=reports[-1] if reports else None,
            finished=versions.now(),
            test=overall.candidate if overall else None,
            baselines=overall.baselines if overall else {},
            objectives=_objectives(shown),
            ranks_only=config.data.negatives > 0,
        )
    return None


def _objectives(version: versions.Version) -> dict[str, Metrics]:
    release, manifest = version.release, version.manifest
    return release.evaluation.objectives(manifest.config) if release and manifest else {}


@contextmanager
def prepared(
    config: Config, until: str, reader: versions.Version | None = None
) -> "Iterator[dict[str, Step]]":
    """Runs the pipeline as far as one component, and keeps other runs from pruning its outputs.

    Test blocks carry the histories that `reader` needs, which is by default the live version.
    """
    probe(config)
    with exclusive(config):
        start = Start.now(config)
        yield _run_components(config, start._replace(live=reader or start.live), until)


@rare_collections()
@no_arguments()
def _run_components(config: Config, start: Start, until: str | None = None) -> "dict[str, Step]":
    """Runs the pipeline under LocalDagRunner. The caller holds the lock."""
    log.info("Loading TensorFlow and TFX")
    from tfx.orchestration.local.local_dag_runner import LocalDagRunner

    from pipeline.definition import build_pipeline
    from pipeline.evaluation.loading import sharing_models
    from pipeline.registry import lineage
    from pipeline.trainer.devices import prepare_devices
    from pipeline.trainer.models.ranker import check_own_interest

    if until is None:
        prepare_devices(config.training)
        check_own_interest(config)
    pipeline = build_pipeline(config, start, until)
    lineage.prune_artifacts(config)
    with showing_progress(), sharing_models():
        LocalDagRunner().run(pipeline)
    [steps] = lineage.recent_runs(config, 1)
    # LocalDagRunner returns normally when a component could not find its inputs.
    if skipped := [each.id for each in pipeline.components if each.id not in steps]:
        raise DinflowError(f"{skipped[0]} did not run. See the log in {config.pipeline_dir}/logs.")
    lineage.prune_artifacts(config)
    return steps
