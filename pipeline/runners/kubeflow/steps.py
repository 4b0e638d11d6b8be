"""What the tasks do. Each holds the pipeline's lock, so runs that overlap take turns."""

import logging

from pipeline.config import Config
from pipeline.errors import DinflowError
from pipeline.fingerprints import model_fingerprint
from pipeline.ingestion.probe import probe
from pipeline.registry import versions
from pipeline.registry.start import Start
from pipeline.runners.kubeflow.run_record import RunRecord, forget_old_runs, records_dir
from pipeline.runners.local import unchanged
from pipeline.runners.lock import exclusive

log = logging.getLogger(__name__)
_AFTER_THE_PUSH = "Report"


def start_run(config: Config, run_id: str) -> None:
    """Settles the files, the live version and the time for all of the run's tasks."""
    probe(config)
    with exclusive(config, wait=True):
        files, refused_days, live, started = Start.now(config)
        fingerprint = files.fingerprint
        forget_old_runs(config)
        RunRecord(
            run_id=run_id,
            config=config,
            started=started,
            files=files,
            refused_days=refused_days,
            model_fingerprint=model_fingerprint(config, fingerprint),
            live_version=live.number if live else None,
            outcome=unchanged(config, fingerprint),
        ).write()


def run_component(config: Config, run_id: str, name: str) -> None:
    with exclusive(config, wait=True):
        record = RunRecord.read(records_dir(config), run_id)
        record.failed = True
        try:
            _advance(record, name)
            record.failed = False
        finally:
            record.write()


def _advance(record: RunRecord, name: str) -> None:
    config = record.config
    if name != _AFTER_THE_PUSH and not record.outcome:
        # Another run may have pushed this very model meanwhile, and it may have been rolled back.
        record.outcome = unchanged(config, record.files.fingerprint)
    if record.outcome:
        log.info("%s has nothing to do. %s", name, record.outcome.reason)
        return
    live = versions.live_version(config)
    if name != _AFTER_THE_PUSH and (live and live.number) != record.live_version:
        raise DinflowError("The live version changed during the run. Run again to compare with it.")
    if model_fingerprint(config, record.files.fingerprint) != record.model_fingerprint:
        raise DinflowError("The image's code changed during the run. Give each build its own tag.")
    from pipeline.runners.kubeflow.launching import launch

    record.outcome = launch(record, name, live)
