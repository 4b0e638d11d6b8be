"""Puts together what `dinflow serve` runs: a model server and, if asked, the HTTP service."""

import gc
import logging
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

from pipeline.config import Config
from pipeline.errors import DataError
from serving.addresses import LOOPBACK
from serving.channel import open_channel
from serving.errors import StoreUnavailable
from serving.model_server import BINARY, ModelServer
from serving.stubs import Stubs

log = logging.getLogger(__name__)
_RETRIES = 2


@dataclass(frozen=True)
class Hosting:
    host: str = LOOPBACK
    port: int = 0
    http_port: int | None = None
    upstream: str | None = None  # a TensorFlow Serving to score, in place of a server of our own
    versions: int = 1
    labels: dict[str, int] = field(default_factory=dict)
    trial: int | None = None
    share: float = 0  # of the users, for the trial; 0 is the shadow


class Hosted(NamedTuple):
    grpc: str  # `host:port`
    http: str | None
    wait: Callable[[], None]  # until a signal's handler raises


@contextmanager
def hosted(config: Config, hosting: Hosting, log_file: Path) -> Iterator[Hosted]:
    with ExitStack() as stack:
        target, stubs, wait = _model_server(config, hosting, log_file, stack)
        http = None
        if hosting.http_port is not None:
            http = _http_service(config, hosting, target, stubs, stack)
        yield Hosted(target, http, wait)


def _model_server(
    config: Config, hosting: Hosting, log_file: Path, stack: ExitStack
) -> tuple[str, Stubs, Callable[[], None]]:
    def over_grpc(target: str) -> Stubs:
        return Stubs.over(stack.enter_context(open_channel(target, _RETRIES, None)))

    if hosting.upstream:
        return hosting.upstream, over_grpc(hosting.upstream), _sleep
    place = (config.name, config.serving_dir, hosting.host, hosting.port)
    has_policy = hosting.versions > 1 or hosting.labels
    if not has_policy and (binary := shutil.which(BINARY)):
        log.info("Starting %s", binary)
        real = stack.enter_context(ModelServer(*place, log=log_file))
        return real.target, over_grpc(real.target), real.wait
    reason = "for its versions and labels" if has_policy else f"since {BINARY} is not on PATH"
    log.info("Starting the embedded server, %s", reason)
    from serving.live_model import Policy
    from serving.server import EmbeddedServer

    # Requests wait for the collection after each swap, so keep TensorFlow's modules out of it.
    gc.freeze()
    policy = Policy(hosting.versions, hosting.labels)
    embedded = stack.enter_context(EmbeddedServer(*place, policy=policy))
    return embedded.target, embedded.stubs, embedded.wait


def _http_service(
    config: Config, hosting: Hosting, target: str, stubs: Stubs, stack: ExitStack
) -> str:
    from pipeline.online.filling import fill
    from pipeline.online.settings import open_store, service_settings
    from serving.client import RankingClient
    from serving.live_model import LiveModel, Policy
    from serving.service.ranker import Ranker
    from serving.service.server import http_service
    from serving.service.trial import Trial

    store, trial = open_store(config), None
    try:
        if store.filled_from() is None:
            fill(config, store, if_changed=True)
    except (StoreUnavailable, DataError) as error:
        log.warning("%s The store is not filled; `dinflow fill` does that.", error)
    client = partial(RankingClient, target, config.name, ignore_unknown=True)
    if version := hosting.trial:  # which no TensorFlow Serving can see, so it is loaded here
        tried = LiveModel(config.name, config.serving_dir, Policy(0, {"trial": version}))
        stack.callback(tried.close)
        pinned = client(version=version, stubs=Stubs.in_process(tried))
        trial = Trial(version, pinned, hosting.share, config.serving_dir)
    gc.freeze()
    ranker = Ranker(service_settings(config), store, client(stubs=stubs), trial)
    return stack.enter_context(http_service(ranker, stubs, hosting.host, hosting.http_port or 0))


def _sleep() -> None:
    while True:
        time.sleep(0.2)
