"""Registers the commands, and turns failures into messages and exit statuses."""

import errno

import typer

from pipeline.cli import (
    check,
    compare,
    demo,
    init,
    kubeflow,
    online,
    query,
    rank,
    run,
    score,
    serve,
    versions,
)
from pipeline.cli.terminal import progress_console
from pipeline.errors import DinflowError
from serving.memory import own_the_process

app = typer.Typer(
    help="From a raw click log to a DIN or DSIN ranker on TensorFlow Serving.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (
    demo.demo,
    init.init,
    check.check,
    run.run,
    score.score,
    compare.compare,
    serve.serve,
    query.query,
    rank.rank,
    online.fill,
    online.replay,
    online.arms,
    online.forget,
    versions.versions,
    versions.promote,
    versions.rollback,
):
    app.command()(command)
app.add_typer(kubeflow.app, name="kubeflow")


def exit_status() -> int:
    """Runs the command that the arguments name."""
    own_the_process()
    try:
        app()
    except SystemExit as exit:
        return int(exit.code or 0)
    except DinflowError as error:
        progress_console.print(str(error), style="red")
        return error.exit_status
    except OSError as error:
        advice = " The disk is full." if error.errno == errno.ENOSPC else ""
        progress_console.print(f"{error}.{advice}", style="red")
        return 1
    return 0
