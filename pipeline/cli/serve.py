"""`dinflow serve`: answers rankings over gRPC from the pushed versions."""

import gc
import logging
import shutil
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pipeline.cli.options import ConfigFile
from pipeline.cli.terminal import framework_logs
from pipeline.config import Config, load_config
from pipeline.errors import ConfigError, DinflowError
from serving.addresses import DEFAULT_PORT, LOOPBACK, is_loopback, listen
from serving.errors import AddressUnavailable, ServingError
from serving.versions import version_paths

if TYPE_CHECKING:
    from serving.model_server import ModelServer
    from serving.server import EmbeddedServer

_log = logging.getLogger(__name__)


def serve(
    config_file: ConfigFile,
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="The gRPC port; 0 picks a free one.")
    ] = DEFAULT_PORT,
    host: Annotated[
        str, typer.Option(help="The address to listen on; 0.0.0.0 is every interface.")
    ] = LOOPBACK,
) -> None:
    """Serve the live version over gRPC, and follow pushes and rollbacks."""
    config = load_config(config_file)
    if not version_paths(config.serving_dir):
        raise ConfigError(
            f"Nothing has been pushed to {config.serving_dir} yet. "
            f"Run `dinflow run {config_file}` first."
        )
    if not host.strip():
        raise ConfigError("--host is empty. Give an address, such as 127.0.0.1 or 0.0.0.0.")
    log = config.pipeline_dir / "logs" / "serve.log"
    try:
        listen(host, port).close()  # Fails before the seconds that loading takes.
        with (
            framework_logs(log),
            _until_signalled(),
            _choose_server(config, host, port, log) as server,
        ):
            if not is_loopback(server.target):
                _log.warning("Anyone who can reach this port can query the model, unencrypted.")
            _log.info("Serving %s at %s (Ctrl-C stops it)", config.name, server.target)
            server.wait()
    except AddressUnavailable as error:
        raise ConfigError(str(error)) from None
    except ServingError as error:
        raise DinflowError(str(error)) from None


def _choose_server(
    config: Config, host: str, port: int, log: Path
) -> "ModelServer | EmbeddedServer":
    from serving.model_server import BINARY, ModelServer

    if binary := shutil.which(BINARY):
        _log.info("Starting %s", binary)
        return ModelServer(config.name, config.serving_dir, host, port, log=log)
    _log.info("Starting the embedded server, since %s is not on PATH", BINARY)
    from serving.server import EmbeddedServer

    # Requests wait for the collection after each swap, so keep TensorFlow's modules out of it.
    gc.freeze()
    return EmbeddedServer(config.name, config.serving_dir, host, port)


@contextmanager
def _until_signalled() -> Iterator[None]:
    """Ctrl-C or SIGTERM ends the block quietly. A second signal cannot cut its clean-up short."""
    signals = (signal.SIGINT, signal.SIGTERM)

    def stop(*_: object) -> None:
        for number in signals:
            signal.signal(number, signal.SIG_IGN)
        raise KeyboardInterrupt

    previous = {number: signal.signal(number, stop) for number in signals}
    try:
        with suppress(KeyboardInterrupt):
            yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
