"""What release 0.3.0 stored still opens: a pushed version, two outcomes and a refused day."""

import json
import tarfile
from datetime import date
from pathlib import Path

import pytest

from pipeline import api
from pipeline.evaluation.data_gate.columns import Statistics
from pipeline.evaluation.data_gate.refused_days import refused_days
from pipeline.registry import releases, versions
from pipeline.report.outcome import earlier_outcomes
from serving.saved_model import LoadedModel


@pytest.fixture
def config(tmp_path):
    with tarfile.open(Path(__file__).with_name("format-2.tar.xz")) as stored:
        stored.extractall(tmp_path, filter="data")
    return api.load_config(tmp_path / "case.yaml")


def test_the_version_opens_whole(config):
    live = versions.live_version(config)
    for record, file in ((live.release, "release.json"), (live.manifest, "training.json")):
        assert record.format == 2
        assert_holds(
            record.model_dump(mode="json"),
            json.loads((live.folder / "assets.extra" / file).read_text()),
        )
    assert len(Statistics.FromString(live.statistics).datasets) == 1 + 9
    with LoadedModel(live.folder) as model:
        assert model.warm_up()[0]["score"].item() == pytest.approx(0.2028004, abs=1e-6)
    assert releases.promote(config, 1) == []


def assert_holds(opened, stored):
    """Later releases may add fields, but lose none."""
    if isinstance(stored, dict):
        for key, value in stored.items():
            assert_holds(opened[key], value)
    elif isinstance(stored, list):
        for pair in zip(opened, stored, strict=True):
            assert_holds(*pair)
    else:
        assert opened == stored


def test_the_runs_and_the_refused_day_are_remembered(config):
    assert [each.status for each in earlier_outcomes(config)] == ["pushed", "rejected"]
    assert list(refused_days(config)) == [date(2026, 1, 10)]
