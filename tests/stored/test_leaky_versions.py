"""Models that learned a leak under release 0.2.1 do not block their cure.

`leaky-0.2.1.tar.xz` holds what that release pushed from two of the logs in `tests/leaks`.
"""

import tarfile
from pathlib import Path

import pytest

from pipeline import api
from pipeline.errors import GateRefusal
from pipeline.registry import versions
from serving.saved_model import LoadedModel
from tests.leaks import logs
from tests.shops import dinflow


def stored(folder, case):
    with tarfile.open(Path(__file__).with_name("leaky-0.2.1.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    case(folder / case.__name__, True)
    config = api.load_config(folder / case.__name__ / "case.yaml")
    return config, versions.live_version(config).release.evaluation.overall.candidate.gauc


def test_a_model_that_read_its_pages_clicks_is_judged_without_them(tmp_path):
    config, claimed = stored(tmp_path, logs.pages)
    with LoadedModel(versions.live_version(config).folder) as model:
        scores = model.warm_up()[1]["score"]
    outcome = api.run(config.changed({"model": {"kind": "din"}}))
    assert (outcome.status, outcome.version) == ("pushed", 2), outcome.reason
    live = versions.live_version(config).release.evaluation.overall.live
    assert claimed > max(live.gauc, outcome.test.gauc) + 0.08

    assert versions.live_version(config).manifest.start.startswith("cold, because")
    assert [version.number for version in versions.all_versions(config)] == [1, 2]
    dinflow("rollback", config.file)
    with LoadedModel(versions.live_version(config).folder) as model:
        assert model.warm_up()[1]["score"].tolist() == scores.tolist()


@pytest.mark.slow
def test_a_model_that_holds_a_refused_column_is_not_comparable(tmp_path):
    config, claimed = stored(tmp_path, logs.totals_beside_a_signal)
    with pytest.raises(GateRefusal, match=r"features\.popularity"):
        api.run(config.changed({"gate.accept_changes": True}))
    config = config.changed({"features": {"shelf": {"of": "item"}}})
    assert "cannot be compared: it holds popularity" in api.run(config).reason
    outcome = api.run(config.changed({"gate.accept_changes": True}))
    assert (outcome.status, outcome.version) == ("pushed", 2)
    assert claimed > outcome.test.gauc + 0.08
