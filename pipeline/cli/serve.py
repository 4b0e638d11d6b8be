"""`dinflow serve`: answers rankings over gRPC, and over HTTP, from the pushed versions."""

import logging
import re
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Annotated, Any

import typer

from pipeline.cli.options import ConfigFile
from pipeline.cli.terminal import framework_logs
from pipeline.config import Config, load_config
from pipeline.errors import ConfigError, DinflowError
from serving.addresses import DEFAULT_PORT, LOOPBACK, is_loopback, is_target, listen, token_for
from serving.errors import AddressUnavailable, ModelNotFound, ServingError
from serving.versions import out_of_service_paths, version_paths

_log = logging.getLogger(__name__)


def _option(panel: str, description: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, help=description, rich_help_panel=panel, **more)


def serve(
    config_file: ConfigFile,
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="The gRPC port; 0 picks a free one.")
    ] = DEFAULT_PORT,
    host: Annotated[
        str, typer.Option(help="The address to listen on; 0.0.0.0 is every interface.")
    ] = LOOPBACK,
    versions: Annotated[int, typer.Option(min=1, help="How many of the newest stay loaded.")] = 1,
    label: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VERSION", help="Loads and names a version.")
    ] = None,
    http_port: Annotated[
        int | None, _option("HTTP", "Also answer HTTP, on this port.", min=0, max=65535)
    ] = None,
    upstream: Annotated[
        str | None, _option("HTTP", "Have this TensorFlow Serving score.", metavar="HOST:PORT")
    ] = None,
    trial: Annotated[
        int | None, _option("HTTP", "Try this staged version.", "--try", metavar="VERSION")
    ] = None,
    share: Annotated[
        float, _option("HTTP", "The share of users that it ranks for.", min=0, max=1)
    ] = 0,
    shadow: Annotated[
        bool, _option("HTTP", "It ranks for nobody, and its scores are logged.", "--shadow")
    ] = False,
) -> None:
    """Serve the live version, and follow pushes and rollbacks."""
    config = load_config(config_file)
    if not version_paths(config.serving_dir) and not upstream:
        raise ConfigError(
            f"Nothing has been pushed to {config.serving_dir} yet. "
            f"Run `dinflow run {config_file}` first."
        )
    if not host.strip():
        raise ConfigError("--host is empty. Give an address, such as 127.0.0.1 or 0.0.0.0.")
    if http_port is None and (upstream or trial):
        raise ConfigError("--upstream and --try are for HTTP. Give --http-port too.")
    if upstream and (not is_target(upstream) or versions > 1 or label):
        raise ConfigError("--upstream must be HOST:PORT, and that server chooses its versions.")
    _check_trial(config, trial, share, shadow)
    labels, log = dict(map(_label, label or [])), config.pipeline_dir / "logs" / "serve.log"
    try:
        for each in {None if upstream else port, http_port} - {None}:
            listen(host, each or 0).close()  # Fails before the seconds that loading takes.
        if http_port is not None:
            token_for(host)
        with framework_logs(log), _until_signalled():
            from pipeline.online.hosting import Hosting, hosted

            hosting = Hosting(host, port, http_port, upstream, versions, labels, trial, share)
            with hosted(config, hosting, log) as running:
                if not (upstream or is_loopback(running.grpc)):
                    _log.warning("Anyone who can reach this port can query the model, unencrypted.")
                http = f" and http://{running.http}" if running.http else ""
                _log.info("Serving %s at %s%s (Ctrl-C stops it)", config.name, running.grpc, http)
                running.wait()
    except (AddressUnavailable, ModelNotFound) as error:
        raise ConfigError(str(error)) from None
    except ServingError as error:
        raise DinflowError(str(error)) from None


def _label(given: str) -> tuple[str, int]:
    if not (match := re.fullmatch(r"(\w+)=([0-9]{1,18})", given)):
        raise ConfigError(f"--label is {given!r}, but must be NAME=VERSION, such as stable=3.")
    return match[1], int(match[2])


def _check_trial(config: Config, trial: int | None, share: float, shadow: bool) -> None:
    if (share > 0) + shadow != (trial is not None):
        raise ConfigError("--try goes with exactly one of --share and --shadow.")
    if trial is None:
        return
    live = max(version_paths(config.serving_dir), default=0)
    if trial < live or trial not in out_of_service_paths(config.serving_dir):
        raise ConfigError(
            f"--try takes a staged version that is newer than the live one, and {trial} is none. "
            "`dinflow run --stage` makes one."
        )
    if not config.online.log:
        raise ConfigError("--try needs online.log, since the arms are compared from that log.")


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
