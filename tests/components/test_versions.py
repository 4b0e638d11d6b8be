"""The serving folder, with folders of plain files standing for models."""

import errno
import shutil

import pytest

from pipeline.components import versions
from pipeline.components.evaluation.results import Curves, Evaluation
from pipeline.errors import ConfigError
from tests.ingestion import harness


@pytest.fixture
def push(tmp_path):
    rows = [("u", "a", harness.START + n, n % 2) for n in range(20)]
    config = harness.configure(harness.write_csv(tmp_path / "log.csv", harness.HEADER, rows))
    config = config.changed({"workdir": str(tmp_path), "retention.versions": 2})
    curves = Curves(user_aucs=[], mean_scores=[], click_rates=[])
    release = versions.Release(
        pushed_at=1,
        fingerprint="",
        data_fingerprint="",
        data=harness.run(config).summary,
        evaluation=Evaluation(blessed=True, reason="", live_version=None, slices=[], curves=curves),
    )
    (tmp_path / "model/assets.extra").mkdir(parents=True)
    (tmp_path / "model/saved_model.pb").write_text("graph")

    def push_and_prune():
        versions.push(config, tmp_path / "model", release)
        versions.prune_versions(config)
        return sorted(path.name for path in config.serving_dir.iterdir())

    push_and_prune.config = config
    return push_and_prune


def test_pruning_keeps_the_live_version_and_the_one_before_it(push):
    assert [push() for _ in range(3)] == [["1"], ["1", "2"], ["2", "3"]]
    assert [each.number for each in versions.roll_back(push.config)] == [3, 2]
    with pytest.raises(ConfigError, match="holds only version 2"):
        versions.roll_back(push.config)
    assert push() == ["2", "4", "rolled-back-3"]
    assert push() == ["4", "5"]


def test_a_folder_that_dinflow_did_not_push_is_never_pruned(push):
    (push.config.serving_dir / "7").mkdir(parents=True)
    assert [push() for _ in range(3)][-1] == ["10", "7", "9"]


def test_a_copy_that_fails_midway_leaves_no_version(push, monkeypatch):
    push()

    def fill_the_disk(source, target):
        target.mkdir()
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(shutil, "copytree", fill_the_disk)
        with pytest.raises(OSError, match="No space"):
            push()
    assert [each.number for each in versions.all_versions(push.config)] == [1]
    assert push() == ["1", "2"]
