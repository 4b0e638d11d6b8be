"""Compiles the pipeline to a Kubeflow Pipelines spec: a chain of tasks on one volume."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from kfp import compiler, dsl, kubernetes

from pipeline.config import Config
from pipeline.config.cluster import PASSWORD_VARIABLE, Cluster, Resources
from pipeline.definition import component_names
from pipeline.errors import ConfigError
from pipeline.runners.kubeflow import tasks
from pipeline.runners.kubeflow.run_record import records_dir

_USUAL = Resources(cpu="2", memory="8Gi")
_SMALL = Resources(cpu="500m", memory="2Gi")
_TRAINING = ("Tuner", "Trainer")


def compile_spec(config: Config, image: str, gpu_image: str | None, file: Path) -> None:
    """`config` is the cluster's, from `on_cluster`."""
    cluster, names, gpus = config.cluster, component_names(config), _gpus(config)
    if gpus:  # a task that is given GPUs uses them all, or fails
        config = config.changed({"training.device": "gpu", "training.gpus": gpus})
    for name in cluster.components.keys() - {*names}:
        raise ConfigError(f"cluster.components: {name!r} is not one of {', '.join(names)}.")
    run = {"run_id": dsl.PIPELINE_JOB_ID_PLACEHOLDER}
    record = run | {"records": str(records_dir(config))}
    settings = config.model_dump_json(exclude={"cluster"})

    def chain(accept_changes: bool = False) -> None:
        first = _task(tasks.start, image, settings=settings, accept_changes=accept_changes, **run)
        links = {"Start": first}
        for name in names:
            on_gpu = gpus and name in _TRAINING
            own_image = gpu_image if on_gpu and gpu_image else image
            links[name] = _task(tasks.component, own_image, name=name, **record)
            if on_gpu:
                _give_gpus(links[name], cluster.gpu_resource, gpus)
        links["Results"] = _task(tasks.results, image, **record)
        links["Verdict"] = _task(tasks.verdict, image, **record)
        earlier: list[dsl.PipelineTask] = []
        for name, task in links.items():
            task.set_display_name(name).after(*earlier)
            _equip(task, config, _resources(cluster, name) if name in names else _SMALL)
            earlier = [task]

    kubeflow_name = re.sub(r"[^a-z0-9]+", "-", config.name.lower()).strip("-")
    compiler.Compiler().compile(dsl.pipeline(chain, name=kubeflow_name), str(file))


def _task(function: Callable[..., None], image: str, **inputs: Any) -> dsl.PipelineTask:
    task = dsl.component(function, base_image=image, install_kfp_package=False)(**inputs)
    # Kubeflow's cache cannot see the files. TFX's own does the reusing.
    return task.set_caching_options(False)


def _equip(task: dsl.PipelineTask, config: Config, resources: Resources) -> None:
    cluster = config.cluster
    task.set_cpu_request(resources.cpu)
    task.set_memory_request(resources.memory).set_memory_limit(resources.memory)
    kubernetes.mount_pvc(task, cluster.volume, cluster.mount)
    password = {PASSWORD_VARIABLE: cluster.metadata_secret} if config.storage.metadata else {}
    for variable, secret in (password | cluster.secrets).items():
        kubernetes.use_secret_as_env(task, secret.name, {secret.key: variable})
    if cluster.pull_secrets:
        kubernetes.set_image_pull_secrets(task, cluster.pull_secrets)


def _give_gpus(task: dsl.PipelineTask, resource: str, gpus: int) -> None:
    task.set_accelerator_type(resource).set_accelerator_limit(gpus)
    if gpus > 1:  # they exchange gradients there, and a pod's usual 64 MB is too little
        kubernetes.empty_dir_mount(task, "shared-memory", "/dev/shm", medium="Memory")


def _resources(cluster: Cluster, name: str) -> Resources:
    own, common = cluster.components.get(name, Resources()), cluster.resources
    return Resources(
        cpu=own.cpu or common.cpu or _USUAL.cpu, memory=own.memory or common.memory or _USUAL.memory
    )


def _gpus(config: Config) -> int:
    device, wanted, gpus = config.training.device, config.training.gpus, config.cluster.gpus
    if gpus is None:
        return 0 if device == "cpu" else wanted
    if gpus and wanted not in (1, gpus):
        raise ConfigError(f"cluster.gpus is {gpus}, but training.gpus is {wanted}. Set only one.")
    if device == ("cpu" if gpus else "gpu"):
        raise ConfigError(f"cluster.gpus is {gpus}, but training.device is {device}. Change one.")
    return gpus
