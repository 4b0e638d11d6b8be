"""The files in serving/config, and the code in docs/serving.md."""

import re
from pathlib import Path

import pytest
import yaml
from google.protobuf import text_format
from tensorflow_serving.config.model_server_config_pb2 import ModelServerConfig

ROOT = Path(__file__).parents[2]
CONFIG = ROOT / "serving" / "config"


def test_compose_mounts_what_its_flags_name_and_publishes_on_loopback():
    service = yaml.safe_load((CONFIG / "compose.yaml").read_text())["services"]["serving"]
    assert service["ports"] == ["127.0.0.1:8500:8500", "127.0.0.1:8501:8501"]
    assert [volume.split(":")[-2] for volume in service["volumes"]] == ["/models", "/config"]
    named = re.findall(r"=/config/(\S+)", (CONFIG / "compose.yaml").read_text())
    assert sorted(named) == sorted(path.name for path in CONFIG.glob("*.config"))


def test_the_model_config_parses():
    config = text_format.Parse((CONFIG / "models.config").read_text(), ModelServerConfig())
    (model,) = config.model_config_list.config
    assert (model.base_path, model.model_platform) == (f"/models/{model.name}", "tensorflow")


def run_snippet(containing, target):
    snippets = re.findall(r"```python\n(.*?)```", (ROOT / "docs/serving.md").read_text(), re.DOTALL)
    (snippet,) = [code for code in snippets if containing in code]
    assert snippet.count("localhost:8500") == 1
    names = {}
    exec(snippet.replace("localhost:8500", target), names)
    return names


def test_the_documented_plain_call(plain_target):
    scores = run_snippet("PredictionServiceStub", plain_target)["scores"]
    assert scores.tolist() == pytest.approx([0.01, 0.01])


def test_the_documented_client_call(plain_target):
    result = run_snippet("RankingClient", plain_target)["result"]
    assert [entry.item for entry in result.ranking] == ["b", "c"]
