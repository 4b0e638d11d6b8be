"""What TFX's metadata store knows of earlier executions, and the pruning of their artifacts."""

import os
import uuid
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import tensorflow as tf
from ml_metadata import MetadataStore
from ml_metadata.errors import AlreadyExistsError, StatusError
from ml_metadata.proto import metadata_store_pb2 as mlmd

from pipeline.config import Config
from pipeline.config.cluster import PASSWORD_VARIABLE
from pipeline.errors import ConfigError, DinflowError

_DONE = (mlmd.Execution.COMPLETE, mlmd.Execution.CACHED)
_OUTPUTS = (mlmd.Event.OUTPUT,)
_STORE_FOLDER = "store-"
_MYSQL_ADVICE = (
    "\nCheck storage.metadata and the password. TFX logs in only by mysql_native_password: on "
    "MySQL 8, run `ALTER USER ... IDENTIFIED WITH mysql_native_password BY ...`, and start 8.4 "
    "with --mysql-native-password=ON. MySQL 9 cannot be used; MariaDB needs no change."
)


class Step(NamedTuple):
    """One component's successful execution."""

    cached: bool
    seconds: float
    outputs: dict[str, str]  # folders, by the output's name


def seconds(steps: dict[str, Step]) -> dict[str, float]:
    return {name: step.seconds for name, step in steps.items()}


def artifact_root(config: Config) -> str:
    """Executions are numbered by the store, so each store that may share a place has a folder."""
    url, local = config.storage.artifacts, str(config.pipeline_dir / "artifacts")
    if not (url or config.storage.metadata):
        return local
    if url and (scheme := url.partition("://")[0]) not in tf.io.gfile.get_registered_schemes():
        raise ConfigError(
            f"storage.artifacts is {url}, but TensorFlow cannot write to {scheme}://. Use gs://, "
            "or remove the key and mount the work folder on Beam's workers."
        )
    place = f"{url.rstrip('/')}/{config.name}" if url else local
    return f"{place}/{_STORE_FOLDER}{_History(config).store_id()}"


def connection(config: Config) -> mlmd.ConnectionConfig:
    if not (database := config.storage.metadata):
        return _sqlite_store(config.pipeline_dir / "metadata.sqlite")
    if (password := os.environ.get(PASSWORD_VARIABLE)) is None:
        raise ConfigError(f"Set {PASSWORD_VARIABLE} to the password of the metadata database.")
    return mlmd.ConnectionConfig(mysql=database.model_dump() | {"password": password})


def _sqlite_store(file: Path) -> mlmd.ConnectionConfig:
    """It appears whole, so a run killed while creating it leaves no half of one."""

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


class _History:
    """One pipeline's executions, in a store that other pipelines may share."""

    def __init__(self, config: Config) -> None:
        try:
            self.store = MetadataStore(connection(config))
        except (RuntimeError, StatusError) as error:
            advice = _MYSQL_ADVICE if config.storage.metadata else ""
            raise DinflowError(f"The metadata store cannot be opened: {error}{advice}") from None
        self.name = config.name
        pipeline = self.store.get_context_by_type_and_name("pipeline", config.name)
        executions = self.store.get_executions_by_context(pipeline.id) if pipeline else []
        self.execution_ids = {execution.id for execution in executions}

    def store_id(self) -> str:
        """Drawn once, and kept in the store itself."""
        kind = mlmd.ContextType(name="dinflow_store", properties={"id": mlmd.STRING})
        context = mlmd.Context(type_id=self.store.put_context_type(kind), name="this")
        context.properties["id"].string_value = uuid.uuid4().hex[:12]
        with suppress(AlreadyExistsError):
            if not self.store.get_context_by_type_and_name(kind.name, context.name):
                self.store.put_contexts([context])
        kept = self.store.get_context_by_type_and_name(kind.name, context.name)
        return kept.properties["id"].string_value

    def runs(self) -> Iterator[str]:
        """Run ids, by their latest execution: the run at work comes first, whenever it began."""
        seen = set()
        for execution_id in sorted(self.execution_ids, reverse=True):
            if (run_id := self._context_name(execution_id, "pipeline_run")) not in seen:
                seen.add(run_id)
                yield run_id

    def steps(self, run_id: str) -> dict[str, Step]:
        run = self.store.get_context_by_type_and_name("pipeline_run", run_id)
        executions = self.store.get_executions_by_context(run.id) if run else []
        return {
            self._context_name(each.id, "node").removeprefix(f"{self.name}."): self._step(each)
            for each in sorted(executions, key=lambda each: each.id)
            if each.id in self.execution_ids and each.last_known_state in _DONE
        }

    def _context_name(self, execution_id: int, kind: str) -> str:
        type_id = self.store.get_context_type(kind).id
        contexts = self.store.get_contexts_by_execution(execution_id)
        return next(context.name for context in contexts if context.type_id == type_id)

    def _step(self, execution: mlmd.Execution) -> Step:
        events = self.store.get_events_by_execution_ids([execution.id])
        events = [event for event in events if event.type in _OUTPUTS]
        uris = {
            a.id: a.uri for a in self.store.get_artifacts_by_id([e.artifact_id for e in events])
        }
        milliseconds = execution.last_update_time_since_epoch - execution.create_time_since_epoch
        return Step(
            cached=execution.last_known_state == mlmd.Execution.CACHED,
            seconds=milliseconds / 1000,
            outputs={event.path.steps[0].key: uris[event.artifact_id] for event in events},
        )


def run_steps(config: Config, run_id: str) -> dict[str, Step]:
    return _History(config).steps(run_id)


def recent_runs(config: Config, count: int) -> list[dict[str, Step]]:
    """The newest runs first, each as its steps by component."""
    history = _History(config)
    return list(islice(filter(None, map(history.steps, history.runs())), count))


def prune_artifacts(config: Config, unfinished: Iterable[str] = ()) -> None:
    """Keeps what each component made or reused in its last `retention.runs` executions.

    The runs named in `unfinished` keep all that they have.
    """
    kept = [step for run_id in unfinished for step in run_steps(config, run_id).values()]
    executions: Counter[str] = Counter()
    for run in recent_runs(config, 10 * config.retention.runs):
        executions.update(run.keys())
        kept += [step for name, step in run.items() if executions[name] <= config.retention.runs]
    # The layout is <component>/<output>/<execution>; scratch folders sit at the same depth.
    folders = [artifact_root(config)]
    for _ in range(3):
        folders = [
            f"{folder}/{name.rstrip('/')}"
            for folder in filter(tf.io.gfile.isdir, folders)
            for name in tf.io.gfile.listdir(folder)
            if not name.startswith(_STORE_FOLDER)
        ]
    for folder in set(folders) - {uri for step in kept for uri in step.outputs.values()}:
        with suppress(tf.errors.OpError):
            tf.io.gfile.rmtree(folder)
