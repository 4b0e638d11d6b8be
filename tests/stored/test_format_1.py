"""What release 0.1.0 stored still opens: a config, a pushed DSIN and its run's outcome.

`format-1.tar.xz` was written by that release, from the simulated shop below.
"""

import tarfile
from pathlib import Path

import pytest

from pipeline import api
from pipeline.online.forgetting import forget
from pipeline.registry import versions
from pipeline.simulator import Shop, simulate
from serving.client import RankingClient
from serving.encoding import encode
from serving.request import RankingRequest
from serving.saved_model import LoadedModel
from serving.server import EmbeddedServer
from serving.signatures import ModelInputs


@pytest.fixture
def config(tmp_path):
    with tarfile.open(Path(__file__).with_name("format-1.tar.xz")) as stored:
        stored.extractall(tmp_path, filter="data")
    simulate(Shop(users=600, items=60, categories=6, intent_effect=3)).write(tmp_path)
    return api.load_config(tmp_path / "shop.yaml")


def test_the_model_serves_the_scores_that_it_did(config):
    request = RankingRequest(
        user="u1",
        time=1768435200000,
        history=[{"item": "i0", "time": 1768435100000}],
        candidates=["i6", "i1"],
        segment="s0",
        page="home",
    )
    with (
        EmbeddedServer("shop", config.serving_dir) as server,
        RankingClient(server.target, "shop") as client,
    ):
        scores = [entry.score for entry in client.rank(request).ranking]
    assert scores == pytest.approx([0.9147795, 0.2465075], abs=1e-6)


def test_a_user_can_be_forgotten(config):
    def scores(number):
        with LoadedModel(config.serving_dir / str(number)) as model:
            return [
                model.run("serving_default", _request(model, u))["score"] for u in ("u1", "u2", "?")
            ]

    known, other, unknown = scores(1)
    assert known != unknown
    assert forget(config, ["u1"]).live == 2
    assert scores(1) == scores(2) == [unknown, other, unknown]


def _request(model, user):
    inputs = ModelInputs.from_signatures(model.signatures)
    asked = {"user": user, "time": 1767225600000, "history": [], "candidates": ["i1"]}
    asked |= dict.fromkeys([*inputs.user_features, *inputs.context_features])
    return encode(RankingRequest.parse(asked), inputs)


def test_the_next_run_is_gated_against_it(config):
    later = {"data.split": {"validation": 0.05, "test": 0.1}, "gate.tolerance": 0.5}
    outcome = api.run(config.changed(later))
    live = versions.live_version(config)
    assert live.number == 2
    assert live.release.evaluation.overall.live.gauc == pytest.approx(0.743588, abs=1e-5)
    assert live.manifest.start == "cold, because the live model is from an earlier release"
    assert "Pushed version 1" in Path(outcome.report).read_text()
