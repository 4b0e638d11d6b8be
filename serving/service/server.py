"""Runs the HTTP service beside a model server."""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import uvicorn

from serving.addresses import join_address, listen, token_for
from serving.service.app import make_app
from serving.service.ranker import Ranker
from serving.service.rest import RestApi
from serving.stubs import Stubs
from serving.threads import cores

_GRACE_SECONDS = 5


@contextmanager
def http_service(ranker: Ranker, stubs: Stubs, host: str, port: int) -> Iterator[str]:
    """Gives its `host:port`."""
    token = token_for(host)
    with (
        listen(host, port) as listener,
        ThreadPoolExecutor(max(4, cores()), "http") as workers,
    ):
        app = make_app(ranker, RestApi(stubs), workers, token)
        settings = uvicorn.Config(
            app, log_config=None, access_log=False, timeout_graceful_shutdown=_GRACE_SECONDS
        )
        server, target = uvicorn.Server(settings), join_address(host, listener.getsockname()[1])
        thread = threading.Thread(target=server.run, args=[[listener]], name="http", daemon=True)
        thread.start()
        try:
            yield target
        finally:
            server.should_exit = True
            thread.join()
