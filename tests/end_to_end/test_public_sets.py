"""From `dinflow init` to a served query, with no edit."""

from pathlib import Path

import pytest

from pipeline import api
from pipeline.simulator import DAY
from serving.client import RankingClient
from serving.request import RankingRequest
from serving.server import EmbeddedServer
from tests.onboarding.layouts import LAYOUTS
from tests.shops import dinflow

pytestmark = pytest.mark.slow
REAL = Path(__file__).parents[3] / "shared/data"


def run_and_query(config):
    outcome = api.run(config)
    assert outcome.status == "pushed", outcome.reason
    print(config.name, outcome.reason)
    last = api.score(config).row(-1, named=True)
    event = dict.fromkeys(config.event_fields, "1") | {"time": last["time"] - 2 * DAY}
    asked = {"user": last["user"], "time": last["time"], "history": [event]}
    asked |= {name: None for name, feature in config.features.items() if feature.of != "item"}
    with (
        EmbeddedServer(config.name, config.serving_dir) as server,
        RankingClient(server.target, config.name) as client,
    ):
        reply = client.explain(RankingRequest.parse(asked | {"candidates": [last["item"], "new"]}))
    assert {each.item for each in reply.ranking} == {last["item"], "new"}
    assert all(0 < each.score < 1 and len(each.attention) == 1 for each in reply.ranking)


@pytest.mark.parametrize("preset", sorted(LAYOUTS.keys() - {"kuairand", "movielens"}))
def test_a_preset_on_invented_files(tmp_path, preset):
    LAYOUTS[preset](tmp_path)
    dinflow("init", tmp_path, "--preset", preset, "-o", tmp_path / "config.yaml")
    run_and_query(api.load_config(tmp_path / "config.yaml"))


@pytest.mark.parametrize("name", ["kuairand-pure", "ml-latest-small"])
def test_a_real_folder(tmp_path, name):
    if not (REAL / name).is_dir():
        pytest.skip(f"{name} is not beside the checkout")
    dinflow("init", REAL / name, "-o", tmp_path / "config.yaml")
    config = api.load_config(tmp_path / "config.yaml")
    assert not {"play_time_ms", "long_view"} & config.features.keys()
    run_and_query(config)
