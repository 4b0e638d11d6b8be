"""Loads a SavedModel as TensorFlow Serving does: into a graph-mode Session, with no project code.

`tf.saved_model.load` is more forgiving, so a model that it runs can still fail on a server.
"""

import threading
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf import config_pb2
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

from serving.memory import keep_freed_memory
from serving.predict_inputs import read_inputs
from serving.signatures import DEFAULT_SIGNATURE
from serving.threads import side_by_side
from serving.versions import WARMUP_FILE

MAX_WARMUP_RECORDS = 1000

_Call = tuple[Callable[..., list[np.ndarray]], list[str], list[str]]


class LoadedModel:
    """One version, on the CPU. `run` may be called from many threads."""

    def __init__(self, path: str | Path, threads_per_op: int = 0) -> None:
        """By default TensorFlow chooses. The first session of a process settles that for all."""
        keep_freed_memory()
        self.path = Path(path)
        config = config_pb2.ConfigProto(
            device_count={"GPU": 0}, intra_op_parallelism_threads=threads_per_op
        )
        # A signature is optimised at its first call. Optimising the whole graph as well would
        # double the time of a load, to save a request a tenth of a millisecond.
        config.graph_options.rewrite_options.disable_meta_optimizer = True
        self._session = tf.compat.v1.Session(graph=tf.Graph(), config=config)
        self._calls: dict[str, _Call] = {}
        self._preparing = threading.Lock()
        try:
            self._meta_graph = tf.compat.v1.saved_model.load(self._session, ["serve"], str(path))
        except BaseException:
            self._session.close()
            raise
        self.signature_defs: Mapping[str, Any] = self._meta_graph.signature_def
        """Every SignatureDef, TensorFlow's own initialiser included."""
        self.signatures = {
            name: signature
            for name, signature in self.signature_defs.items()
            if not name.startswith("__")
        }
        """The SignatureDefs that can be run, by name."""

    def run(self, signature: str, inputs: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """All outputs of a signature. As on a server, nothing is cast.

        The graph's own checks raise `tf.errors.InvalidArgumentError`.
        """
        with self._preparing:
            call, input_names, output_names = self._calls.get(signature) or self.prepare(signature)
        if inputs.keys() != set(input_names):
            raise ValueError(f"{signature} takes {input_names}, but got {sorted(inputs)}")
        outputs = call(*[inputs[name] for name in input_names])
        return dict(zip(output_names, outputs, strict=True))

    def prepare(self, signature: str) -> _Call:
        """Prunes the graph for a signature, which its first `run` otherwise does."""
        definition = self._signature(signature)
        inputs, outputs = sorted(definition.inputs), sorted(definition.outputs)
        options = config_pb2.CallableOptions(
            feed=[definition.inputs[name].name for name in inputs],
            fetch=[definition.outputs[name].name for name in outputs],
        )
        # The public `make_callable` falls back to `Session.run` whenever there are inputs.
        call = self._session._make_callable_from_options(options)
        return self._calls.setdefault(signature, (call, inputs, outputs))

    def _signature(self, name: str) -> Any:
        if name not in self.signatures:
            raise ValueError(f"{self.path} has no signature {name!r}")
        return self.signatures[name]

    def warm_up(self) -> list[dict[str, np.ndarray]]:
        """The outputs of each warm-up request. Raises where a server would refuse the version."""
        requests = list(self._warmup_requests())
        return list(side_by_side(lambda request: self.run(*request), requests))

    def _warmup_requests(self) -> Iterator[tuple[str, dict[str, np.ndarray]]]:
        for number, record in enumerate(self._warmup_records(), 1):
            if number > MAX_WARMUP_RECORDS:
                raise ValueError(f"{WARMUP_FILE} has more than {MAX_WARMUP_RECORDS} records")
            log = PredictionLog.FromString(record)
            if not log.HasField("predict_log"):
                raise ValueError(f"record {number} of {WARMUP_FILE} is not a Predict request")
            request = log.predict_log.request
            name = request.model_spec.signature_name or DEFAULT_SIGNATURE
            yield name, read_inputs(request, self._signature(name))

    def _warmup_records(self) -> Iterator[bytes]:
        if (self.path / WARMUP_FILE).exists():
            yield from tf.compat.v1.io.tf_record_iterator(str(self.path / WARMUP_FILE))

    def op_types(self) -> set[str]:
        """Every op that the model holds, those inside functions included."""
        graph = self._meta_graph.graph_def
        functions = graph.library.function
        bodies = [graph.node, *(function.node_def for function in functions)]
        called = {function.signature.name for function in functions}
        return {node.op for body in bodies for node in body} - called

    def close(self) -> None:
        self._calls.clear()
        self._session.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
