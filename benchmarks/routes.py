"""The routes of `dinflow serve`, with small and large requests, from one caller and from eight."""

import gc
import http.client
import json
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count
from typing import Any

import numpy as np

from benchmarks.harness import Setup, print_table
from benchmarks.served_shop import NOW, first_model, typical_request
from benchmarks.visitors import Visitors, serving
from pipeline.config import Config
from serving.client import RankingClient
from serving.encoding import encode
from serving.request import RankingRequest

_SIZES = (1, 200, 2000)
_WARM_UP_SECONDS, _TIMED_SECONDS = 0.3, 2.5
Call = Callable[[], object]
Connect = Callable[[], Call]  # gives each caller a call of its own


def routes(setup: Setup) -> None:
    """The callers are threads of this process, and share the cores with the server."""
    visitors, config = first_model(setup.folder / "latency", "dsin")
    gc.freeze()  # or the callers would pause to sweep the objects of TFX, which has just run here
    with serving(visitors.config_file) as (_, target, url), RankingClient(target, "loop") as client:
        rows = (
            [route, size and f"{size:,}", *_under_load(connect, 1), *_under_load(connect, 8)]
            for route, size, connect in _routes(config, client, url)
        )
        figures = [f"{n}: {each}" for n in ("One", "Eight") for each in ("p50", "p99", "calls/s")]
        print_table("On loopback, ms", ["Route", "Size", *figures], rows)


def _routes(config: Config, client: RankingClient, url: str) -> Iterator[tuple[str, Any, Connect]]:
    def over_grpc(method: Callable[[RankingRequest], object], tree: dict) -> Call:
        return lambda: method(RankingRequest.parse(tree))

    def over_http(route: str, body: Callable[[], object] | None = None) -> Connect:
        return partial(_http_call, url, route, body)

    for size in _SIZES:
        yield "gRPC", size, partial(over_grpc, client.rank, typical_request(config, size)[1])
    _, whole = typical_request(config, 200)
    yield "gRPC, explain", 200, partial(over_grpc, client.explain, whole)
    for size in _SIZES:
        asked, _ = typical_request(config, size)
        yield "/v1/rank", size, over_http("/v1/rank", asked.copy)
    arrays = encode(RankingRequest.parse(whole), client.inputs())
    predict = {"inputs": {name: _as_json(values) for name, values in arrays.items()}}
    yield "REST predict", 200, over_http("/v1/models/loop:predict", predict.copy)
    for size in _SIZES:
        yield "/v1/events", size, over_http("/v1/events", partial(_new_events, size))
    yield "Metrics", "", over_http("/monitoring/prometheus/metrics")


def _as_json(values: np.ndarray) -> list:
    return (values.astype(str) if values.dtype == object else values).tolist()


_event_numbers = count()


def _new_events(size: int) -> list[dict]:
    """Ten in a row are one user's, as a page's are."""
    numbers = [next(_event_numbers) for _ in range(size)]
    return [
        {"user": Visitors.name(number // 10 % 1500), "item": number % 400, "time": NOW + number}
        for number in numbers
    ]


def _http_call(url: str, route: str, body: Callable[[], object] | None) -> Call:
    connection = http.client.HTTPConnection(url.removeprefix("http://"))

    def call() -> object:
        if body:
            connection.request("POST", route, json.dumps(body()).encode())
        else:
            connection.request("GET", route)
        reply = connection.getresponse()
        text = reply.read()
        if reply.status != 200:
            raise RuntimeError(f"{route} gave {reply.status}: {text!r}")
        return json.loads(text) if body else text

    return call


def _under_load(connect: Connect, callers: int) -> list[str]:
    def seconds_of_calls(duration: float) -> np.ndarray:
        call, ends = connect(), [time.perf_counter()]
        while ends[-1] < ends[0] + duration:
            call()
            ends.append(time.perf_counter())
        return np.diff(ends)

    seconds_of_calls(_WARM_UP_SECONDS)
    started = time.perf_counter()
    with ThreadPoolExecutor(callers) as threads:
        times = np.concatenate(list(threads.map(seconds_of_calls, [_TIMED_SECONDS] * callers)))
    rate = len(times) / (time.perf_counter() - started)
    return [*(f"{1000 * each:.1f}" for each in np.percentile(times, [50, 99])), f"{rate:,.0f}"]
