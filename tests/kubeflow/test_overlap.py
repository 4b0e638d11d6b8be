"""Runs that share a volume, task by task in this process."""

import polars as pl
import pytest

from pipeline.config import load_config
from pipeline.errors import DinflowError, GateRefusal
from pipeline.registry import versions
from pipeline.runners.kubeflow.results import final_outcome
from pipeline.runners.kubeflow.run_record import records_dir, unfinished_runs
from pipeline.runners.kubeflow.steps import run_component, start_run
from tests.shops import write_config, write_log

pytestmark = pytest.mark.kubeflow


def test_overlapping_runs_push_once_and_keep_their_artifacts(tmp_path):
    from pipeline.definition import component_names

    write_log(tmp_path)
    config = load_config(write_config(tmp_path, retention={"runs": 1}))
    other = config.changed({"data.max_events": 100})
    names = component_names(config)
    for run_id, its_config in (("slow", config), ("twin", config), ("other", other)):
        start_run(its_config, run_id)
    # Each first task prunes, and the slow run's blocks are by then not the newest.
    run_component(config, "slow", names[0])
    run_component(config, "other", names[0])
    start_run(other, "late")
    run_component(config, "late", names[0])
    for run_id in ("slow", "twin"):
        for name in names[run_id == "slow" :]:
            run_component(config, run_id, name)

    outcomes = [final_outcome(str(records_dir(config)), run_id) for run_id in ("slow", "twin")]
    assert [outcome.status for outcome in outcomes] == ["pushed", "unchanged"]
    with pytest.raises(DinflowError, match="live version changed during the run"):
        run_component(config, "other", names[1])
    assert len(versions.all_versions(config)) == 1
    assert unfinished_runs(config) == ["late"]


def test_a_task_fails_when_its_component_cannot_run_or_refuses(tmp_path):
    write_log(tmp_path)
    items = pl.read_csv(tmp_path / "items.csv")
    items.head(20).write_csv(tmp_path / "items.csv")
    config = load_config(write_config(tmp_path))
    start_run(config, "run")
    with pytest.raises(DinflowError, match="Transform did not run"):
        run_component(config, "run", "Transform")
    for name in ("ClickLogExampleGen", "StatisticsGen", "SchemaGen", "ExampleValidator"):
        run_component(config, "run", name)
    with pytest.raises(GateRefusal, match="not fit to train on"):
        run_component(config, "run", "DataGate")
