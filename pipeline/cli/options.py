"""What the commands that take a config share."""

import json
import os
import shutil
import traceback
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any

import typer

from pipeline.cli.terminal import framework_logs, result_console
from pipeline.config import Config
from pipeline.errors import ConfigError, DinflowError
from serving.errors import StoreUnavailable

# Each library has its own error for a full disk, and some delete what they were writing.
_NEARLY_FULL = 50_000_000
ConfigFile = Annotated[Path, typer.Argument(metavar="CONFIG", help="The YAML config.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
TaskManagers = Annotated[
    int | None,
    typer.Option(
        "--flink", min=1, metavar="N", help="Run Beam on a local Flink with N task managers."
    ),
]


def with_flink(config: Config, task_managers: int | None) -> AbstractContextManager[Config]:
    if not task_managers:
        return nullcontext(config)
    from pipeline.runners.flink.cluster import on_local_flink

    return on_local_flink(config, task_managers)


@contextmanager
def logged(config: Config, command: str) -> Iterator[None]:
    """Sends framework output, and the traceback of an unexpected failure, to the command's log."""
    file = config.pipeline_dir / "logs" / f"{command}.log"
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ConfigError(f"workdir is {config.workdir}, which cannot be used: {error}.") from None
    if file.exists() and file.stat().st_size > 10_000_000:
        os.replace(file, file.with_suffix(".old.log"))
    with framework_logs(file):
        try:
            yield
        except (DinflowError, typer.Exit):
            raise
        except StoreUnavailable as error:
            raise DinflowError(str(error)) from None
        except Exception as error:
            if shutil.disk_usage(file.parent).free < _NEARLY_FULL:
                raise DinflowError(
                    f"The disk is full: {config.workdir}. The served model is as it was. "
                    "Free some space, or lower `retention`, and run again."
                ) from None
            traceback.print_exc()
            cause = str(error).strip().splitlines()[-1:] or [""]
            raise DinflowError(
                f"dinflow {command} failed with {type(error).__name__}: {cause[0][:500]}\n"
                f"The whole trace is in {file}."
            ) from None


def print_json(value: Any) -> None:
    result_console.file.write(json.dumps(value, allow_nan=False) + "\n")


def readable_time(milliseconds: int | None) -> str:
    if milliseconds is None:
        return ""
    return f"{datetime.fromtimestamp(milliseconds / 1000, UTC):%Y-%m-%d %H:%M}"


def figure(value: float | None, digits: int = 4) -> str:
    return "n/a" if value is None or value != value else f"{value:.{digits}f}"
