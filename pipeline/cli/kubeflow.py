"""`dinflow kubeflow compile` and `submit`, and the two commands that the tasks run."""

import os
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from pipeline.cli.options import ConfigFile
from pipeline.cli.terminal import framework_logs, progress_console, result_console
from pipeline.config import Config, load_config
from pipeline.errors import ConfigError, DinflowError
from pipeline.runners.kubeflow.relocation import on_cluster

app = typer.Typer(help="Run the pipeline on Kubeflow Pipelines 2.5 or later.", no_args_is_help=True)
Image = Annotated[str, typer.Option(help="The image built from kubeflow/Dockerfile.")]
GpuImage = Annotated[str | None, typer.Option(help="Its GPU variant, for the training tasks.")]


@app.command("compile")
def compile_(
    config_file: ConfigFile,
    image: Image,
    output: Annotated[Path, typer.Option("--output", "-o", help="The YAML file to write.")],
    gpu_image: GpuImage = None,
) -> None:
    """Write the pipeline as a Kubeflow Pipelines spec."""
    config = _cluster_config(config_file)
    if output.suffix not in (".yaml", ".yml") or output.is_dir() or not output.parent.is_dir():
        raise ConfigError(f"--output is {output}: give a .yaml file in a folder that exists.")
    if output.resolve() == config_file.resolve():
        raise ConfigError(f"--output is {output}, which is the config. Name another file.")
    with framework_logs(None):
        from pipeline.runners.kubeflow.spec import compile_spec

        compile_spec(config, image, gpu_image, output)
    progress_console.print(f"Wrote {output}.")


@app.command()
def submit(
    config_file: ConfigFile,
    image: Image,
    host: Annotated[str, typer.Option(help="Kubeflow Pipelines' URL.")],
    gpu_image: GpuImage = None,
    cron: Annotated[
        str | None, typer.Option(help="Run on a schedule, such as '0 3 * * *', instead of now.")
    ] = None,
    namespace: Annotated[str | None, typer.Option(help="Yours, on a multi-user server.")] = None,
    service_account: Annotated[str | None, typer.Option(help="The tasks' account.")] = None,
    accept_changes: Annotated[
        bool, typer.Option("--accept-changes", help="As for `dinflow run`.")
    ] = False,
) -> None:
    """Compile the pipeline and start it. A bearer token is read from KUBEFLOW_TOKEN."""
    config = _cluster_config(config_file)
    if not host.startswith(("http://", "https://")):
        raise ConfigError(f"--host is {host!r}: give a URL, such as http://localhost:8080.")
    if cron is not None and accept_changes:
        raise ConfigError("--accept-changes is for one run. On a schedule it would void the gates.")
    with framework_logs(None), TemporaryDirectory() as scratch:
        from pipeline.runners.kubeflow.submission import Server, kubeflow_cron

        schedule = None if cron is None else kubeflow_cron(cron)
        from pipeline.runners.kubeflow.spec import compile_spec

        spec = Path(scratch, "pipeline.yaml")
        compile_spec(config, image, gpu_image, spec)
        server = Server(host, namespace, service_account, os.environ.get("KUBEFLOW_TOKEN"))
        if schedule:
            page = f"recurringrun/details/{server.schedule(config.name, spec, schedule)}"
        else:
            page = f"runs/details/{server.run_once(config.name, spec, accept_changes)}"
    done = "Scheduled" if schedule else "Started"
    result_console.print(f"{done} {config.name}: {host.rstrip('/')}/#/{page}")


def _cluster_config(config_file: Path) -> Config:
    if not (find_spec("kfp") and find_spec("kfp_server_api")):
        raise DinflowError(
            'The Kubeflow SDK is missing. In the clone, `pip install ".[kubeflow]"`.'
        )
    return on_cluster(load_config(config_file), Path(os.path.abspath(config_file)).parent)


@app.command(hidden=True)
def start(settings: str, run_id: str, accept_changes: bool = False) -> None:
    with framework_logs(None):  # Beam's file systems warn as they load
        from pipeline.runners.kubeflow.run_record import log_file

    config = Config.model_validate_json(settings)
    if accept_changes:
        config = config.changed({"gate.accept_changes": True})
    with framework_logs(log_file(config, run_id)):
        from pipeline.runners.kubeflow.steps import start_run

        start_run(config, run_id)


@app.command(hidden=True)
def step(records: Path, run_id: str, name: str) -> None:
    with framework_logs(None):
        from pipeline.runners.kubeflow.run_record import RunRecord, log_file

    config = RunRecord.read(records, run_id).config
    with framework_logs(log_file(config, run_id)):
        from pipeline.runners.kubeflow.steps import run_component

        run_component(config, run_id, name)
