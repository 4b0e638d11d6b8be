"""A typed client for a ranker on TensorFlow Serving or the embedded server."""

import time
from typing import Any, Self

import grpc
import numpy as np
from grpc import StatusCode
from tensorflow_serving.apis.get_model_metadata_pb2 import GetModelMetadataRequest, SignatureDefMap
from tensorflow_serving.apis.model_pb2 import ModelSpec
from tensorflow_serving.apis.predict_pb2 import PredictRequest

from serving.channel import Tls, open_channel
from serving.encoding import Padding, check_keys, encode
from serving.errors import BadRequest, ModelNotFound, ServingError, Unreachable, without_traces
from serving.ranking import Explanation, Ranking, read_explanation, read_ranking
from serving.request import RankingRequest
from serving.signatures import (
    DEFAULT_SIGNATURE,
    EVENT_FEATURES_SIGNATURE,
    EXPLAIN_SIGNATURE,
    ITEM_FEATURES_SIGNATURE,
    ModelInputs,
)
from serving.stubs import Stubs
from serving.tensors import read_tensor, write_tensor

__all__ = ["Explanation", "Padding", "Ranking", "RankingClient", "Tls"]

_Answer = tuple[int, dict[str, np.ndarray]]


class RankingClient:
    """Keep one for the life of the process; threads may share it.

    Args:
        target: The server's `host:port`.
        model: The served model's name.
        version: Pins a version. By default the live one answers.
        timeout: The seconds that one `rank` or `explain` may take, retries included.
        retries: How often a call is sent again while the server is unavailable.
        tls: Encrypts the connection.
        padding: Pads every request to fixed sizes, for a server that batches.
        ignore_unknown: Drops keys that the model does not take, so that callers can send a new
            feature before the version that needs it is live.
        stubs: Answers in place of `target`, as a model in this process does.
    """

    def __init__(
        self,
        target: str,
        model: str,
        *,
        version: int | None = None,
        timeout: float = 10.0,
        retries: int = 2,
        tls: Tls | None = None,
        padding: Padding | None = None,
        ignore_unknown: bool = False,
        stubs: Stubs | None = None,
    ) -> None:
        if not 0 < timeout <= 86400:
            raise ValueError(f"timeout must be above 0 seconds and at most a day, but is {timeout}")
        self._target, self._timeout, self._tls = target, timeout, tls
        self._padding, self._ignore_unknown = padding, ignore_unknown
        self._spec = ModelSpec(name=model)
        if version is not None:
            self._spec.version.value = version
        self._channel = None if stubs else open_channel(target, retries, tls)
        self._stubs = stubs or Stubs.over(self._channel)
        self._inputs: ModelInputs | None = None

    def rank(self, request: RankingRequest) -> Ranking:
        """The candidates, best first."""
        return read_ranking(request, *self._ask(request, DEFAULT_SIGNATURE))

    def explain(self, request: RankingRequest) -> Explanation:
        """The ranking, with the weight that each candidate gives each part of the history."""
        return read_explanation(request, *self._ask(request, EXPLAIN_SIGNATURE))

    def inputs(self) -> ModelInputs:
        """Asks the server which features and event fields the model takes."""
        return self._learn(time.monotonic() + self._timeout)

    @property
    def known_inputs(self) -> ModelInputs:
        """As last learnt."""
        return self._inputs or self.inputs()

    def close(self) -> None:
        if self._channel:
            self._channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _ask(self, request: RankingRequest, signature: str) -> _Answer:
        deadline = time.monotonic() + self._timeout
        inputs = self._inputs or self._learn(deadline)
        try:
            return self._predict(request, signature, inputs, deadline)
        except BadRequest:
            # A version with other inputs may have gone live since they were learnt.
            current = self._learn(deadline)
            if current == inputs:
                raise
        return self._predict(request, signature, current, deadline)

    def _learn(self, deadline: float) -> ModelInputs:
        request = GetModelMetadataRequest(model_spec=self._spec, metadata_field=["signature_def"])
        response = self._call(self._stubs.metadata, request, deadline)
        signatures = SignatureDefMap.FromString(response.metadata["signature_def"].value)
        inputs = self._inputs = ModelInputs.from_signatures(signatures.signature_def)
        return inputs

    def _predict(
        self, request: RankingRequest, signature: str, inputs: ModelInputs, deadline: float
    ) -> _Answer:
        if not self._ignore_unknown:
            check_keys(request, inputs)
        tensors = encode(request, inputs, self._padding)
        if not tensors.keys().isdisjoint(inputs.item_features):
            if signature == EXPLAIN_SIGNATURE:
                raise BadRequest(
                    "an explanation takes item features from the model's catalogue only. "
                    f"Remove {', '.join(inputs.item_features)} from the candidates and the history."
                )
            of_events = any(f"history_{name}" in tensors for name in inputs.event_features)
            signature = EVENT_FEATURES_SIGNATURE if of_events else ITEM_FEATURES_SIGNATURE
        message = PredictRequest(model_spec=self._spec)
        message.model_spec.signature_name = signature
        for name, array in tensors.items():
            write_tensor(message.inputs[name], array)
        response = self._call(self._stubs.predict, message, deadline)
        outputs = {name: read_tensor(tensor) for name, tensor in response.outputs.items()}
        return response.model_spec.version.value, outputs

    def _call(self, method: Any, request: Any, deadline: float) -> Any:
        try:
            return method(request, timeout=deadline - time.monotonic())
        except grpc.RpcError as error:
            raise self._translate(error.code(), without_traces(error.details() or "")) from None

    def _translate(self, code: StatusCode, details: str) -> ServingError:
        server, model = f"The server at {self._target}", self._spec.name
        match code:
            case StatusCode.INVALID_ARGUMENT:
                return BadRequest(f"the model refused the request: {details}")
            case StatusCode.NOT_FOUND if self._spec.HasField("version"):
                return ModelNotFound(
                    f"{server} is not serving version {self._spec.version.value} of {model!r}. "
                    "Check the name, or leave the version out to get the live one."
                )
            case StatusCode.NOT_FOUND:
                return ModelNotFound(
                    f"{server} has no model {model!r}. Use the `name` in the pipeline's config."
                )
            case StatusCode.UNAVAILABLE:
                tls = "its certificate is trusted" if self._tls else "it does not expect TLS"
                return Unreachable(
                    f"{server} is unavailable. Check that it is running (`dinflow serve`), that "
                    f"this is its gRPC port, and that {tls}. gRPC says: {details}"
                )
            case StatusCode.DEADLINE_EXCEEDED:
                return Unreachable(
                    f"{server} did not answer within {self._timeout:g} s. "
                    "Check the address and the server's load, or raise the timeout."
                )
            case StatusCode.FAILED_PRECONDITION if "from different tasks" in details:
                return ServingError(
                    f"{server} batches requests, so every client must pad them to the same sizes "
                    f"(`padding=`). It says: {details}"
                )
        return ServingError(f"{server} failed with {code.name}: {details}")
