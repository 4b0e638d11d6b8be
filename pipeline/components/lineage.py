"""What TFX's metadata store knows of earlier executions, and the pruning of their artifacts."""

import shutil
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from ml_metadata import MetadataStore
from ml_metadata.proto import metadata_store_pb2 as mlmd

from pipeline.config import Config

_DONE = (mlmd.Execution.COMPLETE, mlmd.Execution.CACHED)
_OUTPUTS = (mlmd.Event.OUTPUT,)


class Step(NamedTuple):
    """One component's successful execution."""

    cached: bool
    seconds: float
    outputs: dict[str, str]  # folders, by the output's name


def artifact_root(config: Config) -> Path:
    return config.pipeline_dir / "artifacts"


def connection(config: Config) -> mlmd.ConnectionConfig:
    """A SQLite store appears whole, so a run killed while creating it leaves no half of one."""
    file = config.pipeline_dir / "metadata.sqlite"

    def sqlite(path: Path) -> mlmd.ConnectionConfig:
        return mlmd.ConnectionConfig(sqlite={"filename_uri": str(path)})

    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        fresh = file.with_suffix(".new")
        for leftover in file.parent.glob(f"{fresh.name}*"):
            leftover.unlink()
        MetadataStore(sqlite(fresh))
        fresh.rename(file)
    return sqlite(file)


def recent_runs(config: Config, count: int) -> list[dict[str, Step]]:
    """The newest runs first, each as its steps by component."""
    store = MetadataStore(connection(config))
    pipeline = store.get_context_by_type_and_name("pipeline", config.name)
    runs = []
    for run in sorted(store.get_contexts_by_type("pipeline_run"), key=lambda c: -c.id):
        if len(runs) == count:
            break
        steps = {}
        for execution in store.get_executions_by_context(run.id):
            contexts = store.get_contexts_by_execution(execution.id)
            if execution.last_known_state in _DONE and pipeline.id in {c.id for c in contexts}:
                prefix = f"{config.name}."
                node = next(c.name for c in contexts if c.name.startswith(prefix))
                steps[node.removeprefix(prefix)] = _step(store, execution)
        if steps:
            runs.append(steps)
    return runs


def _step(store: MetadataStore, execution: mlmd.Execution) -> Step:
    events = [e for e in store.get_events_by_execution_ids([execution.id]) if e.type in _OUTPUTS]
    uris = {a.id: a.uri for a in store.get_artifacts_by_id([e.artifact_id for e in events])}
    milliseconds = execution.last_update_time_since_epoch - execution.create_time_since_epoch
    return Step(
        cached=execution.last_known_state == mlmd.Execution.CACHED,
        seconds=milliseconds / 1000,
        outputs={event.path.steps[0].key: uris[event.artifact_id] for event in events},
    )


def prune_artifacts(config: Config) -> None:
    """Keeps what each component made or reused in its last `retention.runs` executions."""
    kept: set[Path] = set()
    executions: Counter[str] = Counter()
    for run in recent_runs(config, 10 * config.retention.runs):
        executions.update(run.keys())
        for component, step in run.items():
            if executions[component] <= config.retention.runs:
                kept.update(map(Path, step.outputs.values()))
    # The layout is <component>/<output>/<execution>; scratch folders sit at the same depth.
    for folder in {*artifact_root(config).glob("*/*/*")} - kept:
        shutil.rmtree(folder, ignore_errors=True)
