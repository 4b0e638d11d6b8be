"""Keeps the highest version under a base path loaded, and swaps versions between requests."""

import gc
import logging
import threading
from pathlib import Path

import tensorflow as tf
from tensorflow_serving.apis.get_model_status_pb2 import ModelVersionStatus as Status

from serving.errors import ModelNotFound, ServingError, without_traces
from serving.memory import return_freed_memory
from serving.saved_model import LoadedModel
from serving.signatures import DEFAULT_SIGNATURE
from serving.versions import version_paths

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


class LiveModel:
    """One thread calls `refresh` and `close`; any thread may call the rest."""

    def __init__(self, name: str, base_path: Path) -> None:
        """Loads the highest version. As in TensorFlow Serving, a broken one is fatal only here."""
        self.name = name
        self._base_path = base_path
        self._lock = threading.Lock()
        self._statuses: dict[int, Status] = {}
        self._refused: object = None
        paths = version_paths(base_path)
        if not paths:
            raise ModelNotFound(f"{base_path} holds no version to serve.")
        self._live = self._load(*paths.popitem())
        self._mark(self._live.version, Status.AVAILABLE)

    def borrow(self) -> Servable:
        """The live version, which stays loaded until the `with` block around it ends."""
        with self._lock:
            return self._live.lend()

    def statuses(self) -> dict[int, Status]:
        """Every version that was ever wanted, highest first."""
        with self._lock:
            return dict(sorted(self._statuses.items(), reverse=True))

    def refresh(self) -> None:
        """Swaps to the highest version. A broken one is tried again when its files change."""
        paths = version_paths(self._base_path)
        if not paths or max(paths) == self._live.version:
            self._refused = None
            return
        version, path = paths.popitem()
        files = {file: (file.stat().st_size, file.stat().st_mtime_ns) for file in path.rglob("*")}
        if (path, files) == self._refused:
            return
        try:
            self._swap(self._load(version, path))
        except ServingError as error:
            self._refused = (path, files)
            _log.warning("%s Version %d stays live.", error, self._live.version)
        # A graph is full of cycles, and would otherwise outlive many swaps.
        gc.collect()
        return_freed_memory()

    def close(self) -> None:
        self._live.close_when_idle()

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

    def _swap(self, new: Servable) -> None:
        with self._lock:
            old, self._live = self._live, new
        self._mark(new.version, Status.AVAILABLE)
        self._mark(old.version, Status.UNLOADING)
        old.close_when_idle()
        self._mark(old.version, Status.END)
        _log.info("Version %d of %s is live, in place of %d", new.version, self.name, old.version)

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
