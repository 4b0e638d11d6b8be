"""A metadata store that several pipelines and overlapping runs share."""

import pytest
from ml_metadata import MetadataStore
from ml_metadata.proto import metadata_store_pb2 as mlmd

from pipeline.config import load_config
from pipeline.config.cluster import PASSWORD_VARIABLE
from pipeline.errors import ConfigError, DataError, DinflowError
from pipeline.ingestion.reading.files import list_files
from pipeline.registry import lineage
from tests.kubeflow.servers import free_port, mysql
from tests.shops import write_config


@pytest.fixture
def config(tmp_path):
    return load_config(write_config(tmp_path))


def test_the_latest_run_is_this_pipelines_and_the_one_at_work(config):
    store = MetadataStore(lineage.connection(config))
    execution_type = store.put_execution_type(mlmd.ExecutionType(name="component"))
    assert lineage.recent_runs(config, 1) == []
    for pipeline, run, node in [
        ("shop", "first", "Transform"),
        ("shop", "second", "SchemaGen"),
        ("shop", "first", "Trainer"),
        ("shop.eu", "first", "Pusher"),
        ("shop.eu", "third", "Report"),
    ]:
        names = {"pipeline": pipeline, "pipeline_run": run, "node": f"{pipeline}.{node}"}
        contexts = [
            mlmd.Context(type_id=store.put_context_type(mlmd.ContextType(name=kind)), name=name)
            for kind, name in names.items()
        ]
        execution = mlmd.Execution(type_id=execution_type, last_known_state="COMPLETE")
        store.put_execution(execution, [], contexts, reuse_context_if_already_exist=True)
    runs = lineage.recent_runs(config, 5)
    assert [list(run) for run in runs] == [["Transform", "Trainer"], ["SchemaGen"]]


def test_a_database_needs_its_password_and_an_answer(config, monkeypatch):
    config = config.changed({"storage.metadata": {"host": "127.0.0.1", "port": free_port()}})
    monkeypatch.delenv(PASSWORD_VARIABLE, raising=False)
    with pytest.raises(ConfigError, match=PASSWORD_VARIABLE):
        lineage.recent_runs(config, 1)
    monkeypatch.setenv(PASSWORD_VARIABLE, "hunter2")
    with pytest.raises(DinflowError, match="cannot be opened") as refusal:
        lineage.recent_runs(config, 1)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.mysql
@pytest.mark.parametrize("plugin", ["caching_sha2_password", "mysql_native_password"])
def test_mysql_8_works_once_the_advice_is_followed(config, tmp_path, monkeypatch, plugin):
    monkeypatch.setenv(PASSWORD_VARIABLE, "hunter2")
    with mysql(tmp_path / "database", "hunter2", plugin) as port:
        config = config.changed({"storage.metadata": {"host": "127.0.0.1", "port": port}})
        if plugin == "mysql_native_password":
            assert lineage.artifact_root(config) == lineage.artifact_root(config)
            return
        with pytest.raises(DinflowError, match="IDENTIFIED WITH mysql_native_password"):
            lineage.artifact_root(config)


def test_s3_is_refused_with_the_next_step(config):
    with pytest.raises(ConfigError, match=r"cannot write to s3://\. Use gs://"):
        lineage.artifact_root(config.changed({"storage.artifacts": "s3://bucket/dinflow"}))
    with pytest.raises(DataError, match="install boto3"):
        list_files("s3://bucket/clicks", "data.impressions")
