import json
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from pipeline.config import load_config
from pipeline.config.cluster import PASSWORD_VARIABLE
from pipeline.errors import ConfigError
from pipeline.runners.kubeflow.relocation import on_cluster
from pipeline.runners.kubeflow.spec import compile_spec
from tests.kubeflow.stand_in import parse_strictly
from tests.shops import write_config

CHAIN = (
    "Start ClickLogExampleGen StatisticsGen SchemaGen ExampleValidator DataGate Transform Tuner "
    "Trainer Evaluator ServingCheck Pusher Report Results Verdict"
)


def compiled(folder, **sections) -> dict[str, dict]:
    """Each task with its container and its Kubernetes settings, by its name in the UI."""
    config = on_cluster(load_config(write_config(folder, **sections)), folder)
    # Each of KFP's setters inspects the whole stack, which takes seconds under pytest.
    with ThreadPoolExecutor() as short_stack:
        short_stack.submit(compile_spec, config, "cpu:1", "gpu:1", folder / "spec.yaml").result()
    spec, platform = yaml.safe_load_all((folder / "spec.yaml").read_text())
    parse_strictly(spec, platform)
    pods = platform["platforms"]["kubernetes"]["deploymentSpec"]["executors"]
    tasks = {}
    for key, task in spec["root"]["dag"]["tasks"].items():
        label = spec["components"][task["componentRef"]["name"]]["executorLabel"]
        container = spec["deploymentSpec"]["executors"][label]["container"]
        tasks[task["taskInfo"]["name"]] = {"key": key} | task | container | pods[label]
    return tasks


def test_tasks_form_a_chain_on_one_volume(tmp_path):
    tasks = compiled(tmp_path, tuning={"space": {"model.dropout": [0, 0.1]}})
    assert tasks.keys() == set(CHAIN.split())
    earlier = None
    for name in CHAIN.split():
        task = tasks[name]
        assert task.get("dependentTasks") == earlier
        assert [(m["constant"], m["mountPath"]) for m in task["pvcMount"]] == [("dinflow", "/data")]
        assert not task["cachingOptions"].get("enableCache")
        run_id = task["inputs"]["parameters"]["run_id"]["runtimeValue"]["constant"]
        assert run_id == "{{$.pipeline_job_uuid}}"
        trains = name in ("Tuner", "Trainer")
        assert task["image"] == ("gpu:1" if trains else "cpu:1")
        assert ("accelerator" in task["resources"]) == trains
        earlier = [task["key"]]


def test_resources_and_secrets(tmp_path, monkeypatch):
    monkeypatch.setenv(PASSWORD_VARIABLE, "hunter2")
    cluster = {
        "storage": {"metadata": {"host": "db"}},
        "beam": {"args": ["--runner=FlinkRunner"]},
        "secrets": {"STORE_KEY": {"name": "store", "key": "key"}},
        "resources": {"cpu": 4},
        "components": {"Trainer": {"memory": "32Gi"}},
        "gpus": 2,
    }
    tasks = compiled(tmp_path, cluster=cluster)
    resources = tasks["Trainer"]["resources"]
    assert (resources["resourceCpuRequest"], resources["resourceMemoryLimit"]) == ("4", "32Gi")
    gpu = resources["accelerator"]
    assert (gpu["resourceType"], gpu["resourceCount"]) == ("nvidia.com/gpu", "2")
    assert tasks["Transform"]["resources"]["resourceMemoryLimit"] == "8Gi"
    assert {s["secretName"]: s["keyToEnv"] for s in tasks["Pusher"]["secretAsEnv"]} == {
        "dinflow-metadata": [{"secretKey": "password", "envVar": PASSWORD_VARIABLE}],
        "store": [{"secretKey": "key", "envVar": "STORE_KEY"}],
    }
    settings = tasks["Start"]["inputs"]["parameters"]["settings"]["runtimeValue"]["constant"]
    assert json.loads(settings)["beam"] == cluster["beam"]
    assert json.loads(settings)["storage"]["metadata"]["host"] == "db"
    text = (tmp_path / "spec.yaml").read_text()
    assert "hunter2" not in text
    assert str(tmp_path) not in text


@pytest.mark.parametrize(
    ("sections", "gpus"),
    [({}, 1), ({"training": {"gpus": 4}}, 4), ({"cluster": {"gpus": 2}}, 2)],
)
def test_a_trainer_gets_its_gpus_and_demands_them(tmp_path, sections, gpus):
    tasks = compiled(tmp_path, **sections)
    assert tasks["Trainer"]["resources"]["accelerator"]["resourceCount"] == str(gpus)
    settings = tasks["Start"]["inputs"]["parameters"]["settings"]["runtimeValue"]["constant"]
    training = json.loads(settings)["training"]
    assert (training["device"], training["gpus"]) == ("gpu", gpus)
    mounts = [(m["mountPath"], m["medium"]) for m in tasks["Trainer"].get("emptyDirMounts", [])]
    assert mounts == [("/dev/shm", "Memory")] * (gpus > 1)


def test_cpu_training_asks_for_no_gpu(tmp_path):
    trainer = compiled(tmp_path, training={"device": "cpu"})["Trainer"]
    assert (trainer["image"], trainer["resources"].get("accelerator")) == ("cpu:1", None)


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"workdir": "../elsewhere"}, "workdir is .*elsewhere, which the cluster's tasks cannot"),
        ({"cluster": {"components": {"Trainr": {}}}}, "'Trainr' is not one of"),
        ({"cluster": {"gpus": 0}, "training": {"device": "gpu"}}, "cluster.gpus is 0"),
        ({"cluster": {"gpus": 2}, "training": {"gpus": 4}}, "but training.gpus is 4"),
        ({"cluster": {"resources": {"memory": 8}}}, "cluster.resources.memory is 8"),
        ({"beam": {"args": ["--s3_secret_access_key=x"]}}, "through cluster.secrets"),
        ({"storage": {"metadata": {"host": "db", "password": "x"}}}, "unknown key .*password"),
    ],
)
def test_refusals(tmp_path, sections, message):
    with pytest.raises(ConfigError, match=message):
        compiled(tmp_path, **sections)
