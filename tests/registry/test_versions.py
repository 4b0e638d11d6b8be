"""The serving folder, with folders of plain files standing for models."""

import errno
import shutil
import subprocess
import sys
import threading

import pytest
from filelock import FileLock

from pipeline.errors import ConfigError
from pipeline.evaluation.results import Curves, Evaluation
from pipeline.registry import releases, versions
from pipeline.runners.lock import exclusive
from tests.ingestion import harness
from tests.report.made_up import training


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

    def push_and_prune(**settings):
        changed = config.changed(settings)
        training().model_copy(update={"config": changed}).write(tmp_path / "model")
        live = versions.live_version(config)
        release.evaluation.live_version = live and live.number
        push_and_prune.last = releases.push(changed, tmp_path / "model", release, b"")
        releases.prune_versions(config)
        return names(config)

    push_and_prune.config = config
    return push_and_prune


def names(config):
    return sorted(path.name for path in config.serving_dir.iterdir())


def test_pruning_keeps_the_live_version_and_the_one_before_it(push):
    assert [push() for _ in range(3)] == [["1"], ["1", "2"], ["2", "3"]]
    assert [each.number for each in releases.roll_back(push.config)] == [3, 2]
    with pytest.raises(ConfigError, match="holds only version 2"):
        releases.roll_back(push.config)
    releases.promote(push.config, 2)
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


def test_after_a_rollback_versions_are_staged_until_one_is_promoted(push):
    push(), push()
    releases.roll_back(push.config)
    assert push() == ["1", "rolled-back-2", "staged-3"]
    assert push.last.held_because.startswith("version 2 was rolled back")
    shutil.rmtree(push.config.serving_dir / "rolled-back-2")
    assert push() == ["1", "staged-3", "staged-4"]
    assert push() == ["1", "staged-4", "staged-5"]
    assert releases.promote(push.config, 4) == []
    assert push() == ["4", "6", "staged-5"]


def test_renaming_the_folder_back_undoes_a_rollback(push):
    push(), push()
    retired, _ = releases.roll_back(push.config)
    retired.folder.rename(retired.folder.with_name("2"))
    assert push() == ["2", "3"]


def test_a_rollback_of_format_1_holds_too(push):
    push(), push()
    (push.config.serving_dir / "2").rename(push.config.serving_dir / "rolled-back-2")
    push.config.serving_dir.with_name(".test.json").unlink()
    assert push() == ["1", "rolled-back-2", "staged-3"]


def test_promoting_an_older_version_retires_the_later_ones(push):
    assert push(**{"gate.stage": True}) == ["staged-1"]
    assert (push.last.held_because, push()) == (None, ["2", "staged-1"])
    push(**{"gate.stage": True}), push()
    assert [each.folder.name for each in releases.promote(push.config, 3)] == ["rolled-back-4"]
    assert versions.live_version(push.config).number == 3
    with pytest.raises(ConfigError, match=r"no version 9\. Its versions: 2, 3, 4"):
        releases.promote(push.config, 9)


def test_a_number_is_never_used_again(push):
    push(), push()
    shutil.rmtree(push.config.serving_dir)
    assert push() == ["3"]


@pytest.mark.parametrize(
    ("change", "needs"),
    [
        ({"features.tab": {"of": "context"}}, "tab"),
        ({"data.event_kinds": True}, "history_kind"),
        ({"features.brand": {"of": "item"}}, None),
    ],
)
def test_a_version_that_callers_could_not_call_is_staged(push, change, needs):
    push()
    assert push(**change) == ["1", "staged-2" if needs else "2"]
    reason = needs and f"it needs {needs}, which callers of version 1 do not send"
    assert push.last.held_because == reason


def test_a_rollback_waits_for_a_push_but_not_for_a_run(push):
    push(), push()
    rollback = threading.Thread(target=releases.roll_back, args=[push.config])
    with exclusive(push.config):
        with FileLock(push.config.serving_dir.with_name(".test.lock")):
            rollback.start()
            rollback.join(0.3)
            assert names(push.config) == ["1", "2"]
        rollback.join(10)
        assert names(push.config) == ["1", "rolled-back-2"]


def test_a_rollback_waits_for_no_framework_to_load():
    modules = "pipeline.registry.releases, pipeline.runners.ownership, pipeline.cli.versions"
    code = f"import sys, {modules}; print({{'apache_beam', 'tensorflow'}} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_a_stray_folder_is_no_version(push):
    (push.config.serving_dir / "rolled-back-2.bak").mkdir(parents=True)
    assert push() == ["1", "rolled-back-2.bak"]
