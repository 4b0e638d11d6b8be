"""The manual's example interest, from a package outside the project, through a whole run."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from pipeline import api
from pipeline.errors import ConfigError
from pipeline.fingerprints import model_fingerprint
from pipeline.trainer.models.ranker import check_own_interest
from serving.client import RankingClient
from serving.request import RankingRequest
from serving.server import EmbeddedServer
from tests.ingestion.harness import DAY, START, configure
from tests.leaks import logs

PAGE = (Path(__file__).parents[2] / "docs/your-model.md").read_text()
EXAMPLE = re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1]
MODEL = {"kind": "my_package.MyInterest", "settings": {"key_width": 8}}
OTHERS = """
class Flat(MyInterest):
    def call(self, candidates, history, training=False):
        return interest.Attended([candidates[:, 0]], history.ages)

class Plain(keras.layers.Layer):
    pass
"""


@pytest.fixture
def package(tmp_path, monkeypatch):
    (tmp_path / "site/my_package").mkdir(parents=True)
    (tmp_path / "site/my_package/__init__.py").write_text(EXAMPLE + OTHERS)
    monkeypatch.syspath_prepend(tmp_path / "site")
    yield tmp_path / "site/my_package"
    sys.modules.pop("my_package", None)


def test_it_trains_is_gated_explained_and_served(tmp_path, package):
    assert len(EXAMPLE.splitlines()) <= 40
    config = logs.configured(tmp_path, logs.pages, True, model=MODEL)
    outcome = api.run(config)
    assert outcome.status == "pushed", outcome.reason
    page = Path(outcome.report).read_text()
    assert "my_package.MyInterest" in page
    assert "Events, newest first" in page

    now = START + 10 * DAY
    history = [{"item": item, "time": now - ago} for item, ago in (("3", 9000), ("10", 5000))]
    request = RankingRequest(user="1", time=now, history=history, candidates=["1", "20"])
    with (
        EmbeddedServer("case", config.serving_dir) as server,
        RankingClient(server.target, "case") as client,
    ):
        best, _ = client.explain(request).ranking
    assert best.item == "20"  # a tenth of the items are far better than the rest
    assert [group.events[0]["item"] for group in best.attention] == ["10", "3"]
    assert np.sum([group.weight for group in best.attention]) == pytest.approx(1)

    # Without the package, the version still opens.
    command = [sys.executable, "-m", "pipeline.cli", "versions", tmp_path / "case.yaml", "--json"]
    assert '"live"' in subprocess.check_output(command, text=True)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model.settings.key_width": 0}, "model.settings.key_width: Input should be greater"),
        ({"model.settings.keys": 3}, "settings of my_package.MyInterest are: key_width"),
        ({"tuning.space": {"model.settings.key_width": [4, -1]}}, "key_width: Input should be"),
        ({"model.kind": "my_package.Missing"}, "cannot import my_package.Missing: .* PYTHONPATH"),
        ({"model.kind": "no_package.MyInterest"}, "No module named 'no_package'"),
        ({"model.kind": "my_package.Plain"}, "must be a subclass of pipeline.interest.Interest"),
        ({"model.kind": "my_package.Flat"}, r"interests of the shape \(2, 16\)"),
    ],
)
def test_a_mistake_is_named_before_any_work(package, change, message):
    with pytest.raises(ConfigError, match=message):
        check_own_interest(configure("log.csv").changed({"model": MODEL}).changed(change))


def test_a_change_anywhere_in_the_package_trains_anew(package):
    config = configure("log.csv").changed({"model": MODEL})
    before = model_fingerprint(config, "data")
    assert model_fingerprint(config, "data") == before
    (package / "more.py").write_text("RATE = 2")
    assert model_fingerprint(config, "data") != before
