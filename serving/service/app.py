"""The routes, and what stands before them: the token, the limits and the queue."""

import asyncio
import hmac
import json
import time
from collections.abc import Callable
from concurrent.futures import Executor
from functools import partial
from typing import Any

import grpc
import orjson
from fastapi import FastAPI, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.requests import ClientDisconnect

from serving import metrics
from serving.addresses import TOKEN_VARIABLE, is_loopback
from serving.errors import BadRequest, ServingError, without_traces
from serving.service import schema
from serving.service.ranker import Ranker
from serving.service.recorder import Recorder
from serving.service.rest import RestApi
from serving.service.settings import MAX_BODY_BYTES

MAX_QUEUE = 64  # requests that are being read, are waiting or are at work
_BODY_SECONDS = 10
_JSON = "application/json"
_STATUSES = {
    grpc.StatusCode.INVALID_ARGUMENT: 400,
    grpc.StatusCode.FAILED_PRECONDITION: 400,
    grpc.StatusCode.OUT_OF_RANGE: 400,
    grpc.StatusCode.NOT_FOUND: 404,
    grpc.StatusCode.RESOURCE_EXHAUSTED: 429,
    grpc.StatusCode.UNAVAILABLE: 503,
    grpc.StatusCode.DEADLINE_EXCEEDED: 504,
}


def make_app(ranker: Ranker, rest: RestApi, workers: Executor, token: str | None) -> FastAPI:
    settings, recorder, door = ranker.settings, Recorder(ranker), _Door(workers, token)
    app = FastAPI(title=f"dinflow: {settings.model}", version="1", redoc_url=None)

    @app.post("/v1/rank", openapi_extra=schema.rank_route(settings))
    async def rank(request: Request) -> Response:
        """Ranks candidates for a user. The history and the user's features come from the store."""
        return await door.answer("rank", request, ranker.rank)

    @app.post("/v1/events", openapi_extra=schema.events_route(settings))
    async def events(request: Request) -> Response:
        """Records what users did. The kind `shown` marks an impression."""
        return await door.answer("events", request, recorder.record)

    @app.get("/v1/models/{path:path}")
    async def model_status(path: str, request: Request) -> Response:
        """TensorFlow Serving's `NAME[/versions/V|/labels/L][/metadata]`."""
        return await door.answer("models", request, lambda _: rest.get(path))

    @app.post("/v1/models/{path:path}")
    async def predict(path: str, request: Request) -> Response:
        """TensorFlow Serving's `NAME[/versions/V|/labels/L]:predict`."""
        return await door.answer("predict", request, partial(rest.post, path))

    @app.get("/monitoring/prometheus/metrics", response_class=Response)
    async def prometheus(request: Request) -> Response:
        text = generate_latest(metrics.REGISTRY)
        return door.refusal(request) or Response(text, media_type=CONTENT_TYPE_LATEST)

    @app.get("/health")
    async def health() -> dict[str, str]:
        """Needs no token."""
        return {"status": "ok"}

    return app


class _Door:
    """Only the event loop's thread passes here."""

    def __init__(self, workers: Executor, token: str | None) -> None:
        self._workers, self._token, self._inside = workers, token, 0

    def refusal(self, request: Request) -> Response | None:
        headers = request.headers
        if self._token:
            given = headers.get("authorization", "").encode("latin-1")
            if hmac.compare_digest(given, f"Bearer {self._token}".encode()):
                return None
            message = f"Send `Authorization: Bearer` and the token in {TOKEN_VARIABLE}."
            return _error(401, message, {"WWW-Authenticate": "Bearer"})
        # A web page can reach loopback too: from its own origin, or under a name of its own.
        host = headers.get("host", "localhost")
        is_local = is_loopback(host) or is_loopback(f"{host}:80")
        if is_local and headers.get("origin", f"http://{host}") == f"http://{host}":
            return None
        return _error(401, f"Other hosts and origins need a token. Set {TOKEN_VARIABLE}.")

    async def answer(self, route: str, request: Request, work: Callable[[bytes], Any]) -> Response:
        started = time.perf_counter()
        response = self.refusal(request) or await self._queued(request, work)
        seconds = time.perf_counter() - started
        metrics.HTTP_SECONDS.labels(route, response.status_code).observe(seconds)
        return response

    async def _queued(self, request: Request, work: Callable[[bytes], Any]) -> Response:
        if self._inside >= MAX_QUEUE:
            return _error(429, "The queue is full. Try again soon.", {"Retry-After": "1"})
        self._inside += 1
        try:
            body = await asyncio.wait_for(_body(request), _BODY_SECONDS)
            if body is None:
                return _error(413, f"A body may hold at most {MAX_BODY_BYTES:,} bytes.")
            return await asyncio.wrap_future(self._workers.submit(_respond, work, body))
        except (TimeoutError, ClientDisconnect):
            return _error(408, f"The body did not arrive within {_BODY_SECONDS} seconds.")
        finally:
            self._inside -= 1


async def _body(request: Request) -> bytes | None:
    """None once it is too large."""
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_BODY_BYTES:
            return None
    return bytes(body)


def _respond(work: Callable[[bytes], Any], body: bytes) -> Response:
    try:
        return Response(orjson.dumps(work(body)), media_type=_JSON)
    except BadRequest as error:
        return _error(400, str(error))
    except (ServingError, OSError) as error:
        return _error(503, str(error))
    except grpc.RpcError as error:
        return _error(_STATUSES.get(error.code(), 500), without_traces(error.details() or ""))


def _error(status: int, message: str, headers: dict[str, str] | None = None) -> Response:
    return Response(json.dumps({"error": message}), status, headers, _JSON)
