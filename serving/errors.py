"""Failures of the client and the servers. Each message names the cause and the next step."""

import re

_ASSERTION = re.compile(r"assertion failed: \[(.*?)\]\s*(?:\n\s*\[\[|$)", re.DOTALL)
_NODE_TRACE = re.compile(r"\s*\[\[\{\{.*|\{\{function_node \S+\}\} ?", re.DOTALL)


class ServingError(Exception):
    """The base of this package's errors."""


class BadRequest(ServingError):
    """The request does not fit the model. Sending it again will not help."""


class ModelNotFound(ServingError):
    """The server has no such model or version."""


class Unreachable(ServingError):
    """The server could not be reached, or did not answer in time."""


class StoreUnavailable(ServingError):
    """The history store did not answer."""


class AddressUnavailable(ServingError):
    """A server cannot listen on the host and port that it was given."""


def without_traces(message: str) -> str:
    """A TensorFlow error's message, less the graph's node names."""
    if assertion := _ASSERTION.search(message):
        written = assertion[1].partition("] [Condition ")[0] or assertion[1]
        return " ".join(part.strip() for part in written.split("] [") if part)
    return _NODE_TRACE.sub("", message).strip()
