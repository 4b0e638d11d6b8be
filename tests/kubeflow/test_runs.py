"""The compiled YAML under kfp's local runner, one process for each task."""

import json
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

from pipeline.config.cluster import PASSWORD_VARIABLE
from tests.kubeflow.servers import mariadb
from tests.shops import dinflow, write_config, write_log

pytestmark = pytest.mark.kubeflow
PASSWORD = "only-in-the-environment"
RUNNER = """
import sys
from kfp import components, local
local.init(local.SubprocessRunner(use_venv=False), pipeline_root=sys.argv[2])
components.load_component_from_file(sys.argv[1])()
"""


class Cluster:
    """A folder stands for the volume, which the local runner cannot mount."""

    def __init__(self, folder: Path, **cluster):
        self.folder, self.volume, self.runs = folder, folder / "volume", 0
        self.section = {"mount": str(self.volume), "gpus": 0} | cluster
        self.config = write_config(self.volume)
        self.artifacts = self.volume / "runs/pipelines/shop/artifacts"

    def compile(self, **sections) -> None:
        config = write_config(self.folder / "laptop", cluster=self.section, **sections)
        dinflow(
            "kubeflow", "compile", config, "--image", "dinflow", "-o", self.folder / "spec.yaml"
        )

    def run(self, succeeds: bool = True) -> str:
        self.runs += 1
        self.outputs = self.folder / f"outputs-{self.runs}"
        command = [sys.executable, "-c", RUNNER, self.folder / "spec.yaml", self.outputs]
        done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        (self.folder / f"run-{self.runs}.log").write_text(done.stdout)
        assert (done.returncode == 0) == succeeds, done.stdout[-5000:]
        return done.stdout

    def figures(self) -> dict[str, float]:
        [file] = self.outputs.glob("*/results/executor_output.json")
        return json.loads(file.read_text())["artifacts"]["metrics"]["artifacts"][0]["metadata"]

    def page(self) -> str:
        [file] = self.outputs.glob("*/results/report")
        return file.read_text()

    def versions(self) -> dict:
        return json.loads(dinflow("versions", self.config, "--json").stdout)


@pytest.fixture(scope="module")
def local_metrics(tmp_path_factory):
    folder = tmp_path_factory.mktemp("local")
    write_log(folder, 0.8)
    return json.loads(dinflow("run", write_config(folder), "--json").stdout)["test"]


@pytest.fixture(params=["sqlite", pytest.param("mariadb", marks=pytest.mark.mariadb)])
def cluster(request, tmp_path, monkeypatch):
    if request.param == "sqlite":
        yield Cluster(tmp_path)
        return
    monkeypatch.setenv(PASSWORD_VARIABLE, PASSWORD)
    with mariadb(tmp_path / "database", PASSWORD) as port:
        yield Cluster(tmp_path, storage={"metadata": {"host": "127.0.0.1", "port": port}})
    assert not list(tmp_path.rglob("metadata.sqlite"))


def test_two_runs_then_a_rollback(cluster, local_metrics):
    write_log(cluster.volume, 0.8)
    cluster.compile(retention={"runs": 1}, gate={"tolerance": 0.05})
    cluster.run()
    assert cluster.versions()["versions"][0]["test"] == pytest.approx(local_metrics, abs=1e-6)
    assert cluster.figures()["gauc"] == pytest.approx(local_metrics["gauc"], abs=1e-6)
    assert "Pushed version 1" in cluster.page()

    write_log(cluster.volume)
    cluster.run()
    second = cluster.versions()["versions"][1]
    assert "against live version 1" in second["reason"]
    assert second["start"].startswith("warm")
    assert len(list(cluster.artifacts.glob("**/Trainer/model/*"))) == 1

    dinflow("rollback", cluster.config)
    before = set(cluster.artifacts.rglob("*"))
    assert "version 2, which was rolled back" in cluster.run()
    assert (cluster.versions()["live"], cluster.figures()["pushed"]) == (1, 0)
    assert set(cluster.artifacts.rglob("*")) == before

    files = [f for f in cluster.folder.rglob("*") if f.is_file() and "database" not in f.parts]
    assert not [file for file in files if PASSWORD.encode() in file.read_bytes()]


def test_a_trainer_that_was_given_a_gpu_demands_one(tmp_path):
    cluster = Cluster(tmp_path, gpus=1)
    write_log(cluster.volume)
    cluster.compile()
    assert "TensorFlow finds 0" in " ".join(cluster.run(succeeds=False).split())


def test_a_rejected_model_shows_its_report_and_fails_the_run(tmp_path):
    cluster = Cluster(tmp_path)
    write_log(cluster.volume)
    log = cluster.volume / "impressions.csv"
    pl.read_csv(log).with_columns(pl.col("clicked").shuffle(seed=1)).write_csv(log)
    cluster.compile()
    assert "Nothing was pushed. Test same-moment GAUC" in cluster.run(succeeds=False)
    assert cluster.figures()["pushed"] == 0
    assert cluster.figures()["gauc"] < 0.56
    assert "not clearly better than chance" in cluster.page()
    assert cluster.versions()["live"] is None
