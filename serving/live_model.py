"""Keeps the wanted versions under a base path loaded, and swaps them between requests."""

import gc
import logging
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import tensorflow as tf
from tensorflow_serving.apis.get_model_status_pb2 import ModelVersionStatus as Status

from serving.errors import ModelNotFound, ServingError, without_traces
from serving.memory import return_freed_memory
from serving.saved_model import LoadedModel
from serving.signatures import DEFAULT_SIGNATURE
from serving.versions import out_of_service_paths, version_paths

_log = logging.getLogger(__name__)


class Servable:
    """A loaded version. Leaving its `with` block gives back what `LiveModel.borrow` lent."""

    def __init__(self, version: int, model: LoadedModel) -> None:
        self.version = version
        self.model = model
        self._borrowers = 0
        self._returned = threading.Condition()

    def lend(self) -> "Servable":
        with self._returned:
            self._borrowers += 1
        return self

    def give_back(self) -> None:
        with self._returned:
            self._borrowers -= 1
            self._returned.notify_all()

    def __enter__(self) -> "Servable":
        return self

    def __exit__(self, *_: object) -> None:
        self.give_back()

    def close_when_idle(self) -> None:
        with self._returned:
            self._returned.wait_for(lambda: self._borrowers == 0)
        self.model.close()


@dataclass(frozen=True)
class Policy:
    """Which versions stay loaded."""

    newest: int = 1  # of those in service
    labels: Mapping[str, int] = field(default_factory=dict)  # these may be staged or rolled back


class LiveModel:
    """One thread calls `refresh` and `close`; any thread may call the rest."""

    def __init__(self, name: str, base_path: Path, policy: Policy | None = None) -> None:
        """As in TensorFlow Serving, a broken version is fatal only here."""
        self.name, self.policy = name, policy or Policy()
        self._base_path = base_path
        self._lock = threading.Lock()
        self._statuses: dict[int, Status] = {}
        self._refused: dict[int, object] = {}
        self._loaded: dict[int, Servable] = {}
        self._live: int | None = None
        wanted = self._wanted()
        for label, version in self.policy.labels.items():
            if version not in wanted:
                raise ModelNotFound(f"{base_path} holds no version {version} to label {label}.")
        if not wanted:
            raise ModelNotFound(f"{base_path} holds no version to serve.")
        self._swap({version: self._load(version, path) for version, path in wanted.items()})

    def borrow(self, version: int | None = None) -> Servable:
        """By default the live version. It stays loaded until the `with` block around it ends."""
        with self._lock:
            number = self._live if version is None else version
            if number not in self._loaded:
                raise ModelNotFound(f"Version {number} of {self.name} is not loaded.")
            return self._loaded[number].lend()

    def statuses(self) -> dict[int, Status]:
        """Every version that was ever wanted, highest first."""
        with self._lock:
            return dict(sorted(self._statuses.items(), reverse=True))

    def refresh(self) -> None:
        """Follows the folder. A broken version is tried again when its files change."""
        wanted, fresh = self._wanted(), {}
        self._refused = {v: files for v, files in self._refused.items() if v in wanted}
        for version in wanted.keys() - self._loaded.keys():
            stats = {file: file.stat() for file in wanted[version].rglob("*")}
            files = wanted[version], {f: (s.st_size, s.st_mtime_ns) for f, s in stats.items()}
            if files == self._refused.get(version):
                continue
            try:
                fresh[version] = self._load(version, wanted[version])
            except ServingError as error:
                self._refused[version] = files
                _log.warning("%s Version %s stays live.", error, self._live)
        if self._swap(fresh):
            # A graph is full of cycles, and would otherwise outlive many swaps.
            gc.collect()
            return_freed_memory()

    def close(self) -> None:
        for servable in self._loaded.values():
            servable.close_when_idle()

    def _wanted(self) -> dict[int, Path]:
        in_service = version_paths(self._base_path)
        kept = out_of_service_paths(self._base_path) | in_service
        newest = sorted(in_service, reverse=True)[: self.policy.newest]
        return {v: kept[v] for v in (*newest, *self.policy.labels.values()) if v in kept}

    def _load(self, version: int, path: Path) -> Servable:
        self._mark(version, Status.LOADING)
        model = None
        try:
            # Waking other threads for one of a ranking's ops costs about what they save.
            model = LoadedModel(path, threads_per_op=1)
            model.prepare(DEFAULT_SIGNATURE)
            model.warm_up()
        except Exception as error:  # A damaged folder can fail in any layer of TensorFlow.
            if model:
                model.close()
            reason = _reason(error)
            self._mark(version, Status.END, reason)
            raise ServingError(
                f"Version {version} cannot be loaded: {reason}. Move {path} away."
            ) from None
        return Servable(version, model)

    def _swap(self, fresh: dict[int, Servable]) -> bool:
        """Whether any version was unloaded. With none in service, the live one stays."""
        loaded, earlier = self._loaded | fresh, self._live
        in_service = sorted(loaded.keys() & version_paths(self._base_path).keys(), reverse=True)
        newest: Sequence[int | None] = in_service[: self.policy.newest] or [earlier]
        kept = {*newest, *self.policy.labels.values()}
        with self._lock:
            self._loaded = {version: each for version, each in loaded.items() if version in kept}
            self._live = newest[0]
        for version in fresh:
            self._mark(version, Status.AVAILABLE)
        for version in loaded.keys() - kept:
            self._mark(version, Status.UNLOADING)
            loaded[version].close_when_idle()
            self._mark(version, Status.END)
        if earlier not in (None, self._live):
            _log.info("Version %d of %s is live, in place of %d", self._live, self.name, earlier)
        return len(loaded) > len(self._loaded)

    def _mark(self, version: int, state: int, failure: str = "") -> None:
        outcome = {"error_code": "UNKNOWN", "error_message": failure} if failure else {}
        with self._lock:
            self._statuses[version] = Status(version=version, state=state, status=outcome)


def _reason(error: BaseException) -> str:
    """One line. A Session wraps the runtime's own error in pages of stack traces."""
    while isinstance(error.__context__, tf.errors.OpError):
        error = error.__context__
    text = getattr(error, "message", None) or str(error) or type(error).__name__
    return without_traces(text).partition("\n")[0].rstrip(".")
