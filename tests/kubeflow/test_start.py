"""The first task, and what it settles."""

import pytest

from pipeline.config import load_config
from pipeline.errors import DinflowError
from pipeline.runners.kubeflow import tasks
from pipeline.runners.kubeflow.steps import run_component, start_run
from tests.shops import write_config, write_log


@pytest.fixture
def config(tmp_path):
    write_log(tmp_path)
    return load_config(write_config(tmp_path))


def test_bad_data_fails_the_task_with_its_message(config, tmp_path, capfd):
    (tmp_path / "items.csv").unlink()
    with pytest.raises(SystemExit, match="2"):
        tasks.start(config.model_dump_json(), "run", False)
    [line] = capfd.readouterr().err.splitlines()
    assert line.startswith(f"data.items: {tmp_path}/items.csv does not exist")


def test_an_unresolved_run_id_is_refused(config):
    with pytest.raises(DinflowError, match=r"2\.5 or later"):
        start_run(config, "{{$.pipeline_job_uuid}}")


def test_a_new_live_version_stops_the_run(config):
    start_run(config, "run")
    (config.serving_dir / "1").mkdir(parents=True)
    (config.serving_dir / "1/saved_model.pb").touch()
    with pytest.raises(DinflowError, match="live version changed"):
        run_component(config, "run", "Trainer")


def test_new_code_stops_the_run(config, monkeypatch):
    start_run(config, "run")
    monkeypatch.setattr("pipeline.fingerprints.version", lambda _: "another release")
    with pytest.raises(DinflowError, match="code changed"):
        run_component(config, "run", "Trainer")
