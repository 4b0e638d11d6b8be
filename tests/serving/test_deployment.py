"""The files in serving/config."""

import re
from pathlib import Path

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
