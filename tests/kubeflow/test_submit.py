import pytest

from pipeline.config import load_config
from pipeline.errors import ConfigError, DinflowError
from pipeline.runners.kubeflow.spec import compile_spec
from pipeline.runners.kubeflow.submission import Server, kubeflow_cron
from tests.kubeflow.servers import free_port
from tests.kubeflow.stand_in import kubeflow_api
from tests.shops import dinflow, write_config


@pytest.fixture(scope="module")
def spec(tmp_path_factory):
    folder = tmp_path_factory.mktemp("spec")
    compile_spec(load_config(write_config(folder)), "dinflow:1", None, folder / "spec.yaml")
    return folder / "spec.yaml"


def test_the_command_starts_a_run(tmp_path, monkeypatch):
    monkeypatch.setenv("KUBEFLOW_TOKEN", "let-me-in")
    with kubeflow_api("let-me-in") as api:
        options = ["--image", "dinflow:1", "--host", api.url, "--namespace", "ranking"]
        done = dinflow("kubeflow", "submit", write_config(tmp_path), *options, "--accept-changes")
    assert (done.stdout, done.stderr) == (f"Started shop: {api.url}/#/runs/details/0\n", "")
    [experiment], [run] = api.stored["experiments"], api.stored["runs"]
    assert (experiment["display_name"], experiment["namespace"]) == ("shop", "ranking")
    assert run["runtime_config"]["parameters"] == {"accept_changes": True}
    assert "/data/impressions.csv" in str(run)
    assert "let-me-in" not in str(run)


def test_a_schedule_replaces_the_earlier_ones_of_its_pipeline(spec):
    with kubeflow_api() as api:
        for name in ("news", "shop", "shop", "shop"):
            Server(api.url).schedule(name, spec, kubeflow_cron("30 3 * * *"))
    schedules = api.stored["recurringruns"]
    assert [each["status"] for each in schedules] == ["ENABLED", "DISABLED", "DISABLED", "ENABLED"]
    assert schedules[-1]["trigger"] == {"cron_schedule": {"cron": "0 30 3 * * *"}}
    assert (schedules[-1]["max_concurrency"], schedules[-1]["no_catchup"]) == (1, True)
    assert (len(api.stored["experiments"]), api.stored["runs"]) == (2, [])


@pytest.mark.parametrize("schedule", ["", "daily", "0 3 * *", "0 3 * * !"])
def test_a_bad_schedule_is_refused(schedule):
    with pytest.raises(ConfigError, match="expected five fields"):
        kubeflow_cron(schedule)


def test_a_refusal_names_the_token(spec, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda _: None)  # kfp waits between its attempts
    with kubeflow_api("right") as api, pytest.raises(DinflowError, match="KUBEFLOW_TOKEN"):
        Server(api.url, token="wrong").run_once("shop", spec, False)


def test_an_absent_server_is_named(spec):
    host = f"http://127.0.0.1:{free_port()}"
    with pytest.raises(DinflowError, match=f"does not answer at {host}"):
        Server(host).run_once("shop", spec, False)
