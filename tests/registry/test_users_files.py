"""Nothing of the user's is overwritten, deleted or tripped over."""

from pathlib import Path

import pytest

from pipeline.cli.init import init
from pipeline.cli.versions import rollback
from pipeline.config import load_config
from pipeline.errors import ConfigError
from pipeline.evaluation.results import Curves, Evaluation
from pipeline.registry import lineage, versions
from pipeline.report.outcome import earlier_outcomes, prune_reports, reports_dir
from pipeline.report.publishing import publish
from pipeline.runners.local import run
from pipeline.runners.scoring import check_destination
from tests.ingestion.harness import HEADER, HOUR, START, write_csv
from tests.report import made_up

ROWS = [(n % 3, n % 5, START + n * HOUR, n % 2) for n in range(20)]


def shop(folder, name, log):
    (folder / log).parent.mkdir(parents=True, exist_ok=True)
    write_csv(folder / log, HEADER, ROWS)
    init(str(folder / log), output=folder / f"{name}.yaml")
    return load_config(folder / f"{name}.yaml")


@pytest.mark.parametrize("source", ["logs", "logs/*.csv", "l*"])
def test_scores_replace_no_log_and_pass_for_none(tmp_path, source):
    config = shop(tmp_path, "shop", "logs/05.csv")
    config = config.changed({"data.impressions.path": str(tmp_path / source)})
    (tmp_path / "other-name.csv").hardlink_to(tmp_path / "logs/05.csv")
    config.serving_dir.mkdir(parents=True)
    refused = ["logs/05.csv", "logs/06.csv", "other-name.csv", "shop.yaml", "runs/serving/05/x"]
    for name in refused:
        with pytest.raises(ConfigError, match="Name another"):
            check_destination(config, tmp_path / name)
    for name in ("scores.csv", "logs/_scores.csv", "runs/scores.csv"):
        check_destination(config, tmp_path / name)


def test_two_shops_keep_their_own_models(tmp_path):
    german, french = (shop(tmp_path, name, f"{name}/clicks.csv") for name in ("de", "fr"))
    assert (german.name, french.name) == ("clicks", "clicks-fr")

    folder, curves = german.serving_dir / "1", Curves(user_aucs=[], mean_scores=[], click_rates=[])
    evaluation = Evaluation(blessed=True, reason="", live_version=None, slices=[], curves=curves)
    release = versions.Release(
        pushed_at=1,
        fingerprint="",
        data_fingerprint="",
        data=made_up.summary(),
        evaluation=evaluation,
    )
    (folder / "assets.extra").mkdir(parents=True)
    (folder / versions.RELEASE_FILE).write_text(release.model_dump_json())
    made_up.training().model_copy(update={"config": german}).write(folder)
    french.file.write_text(french.file.read_text().replace("clicks-fr", "clicks"))
    for command in (lambda file: run(load_config(file)), rollback):
        with pytest.raises(ConfigError, match=r"the models of .*de\.yaml.* another `name`"):
            command(french.file)
    german.file.unlink()
    with pytest.raises(ConfigError, match="none to roll back to"):
        rollback(french.file)


def test_no_report_is_sliced_by_user(tmp_path):
    with pytest.raises(ConfigError, match="'User' is the user's id"):
        run(shop(tmp_path, "shop", "log.csv").changed({"gate.slices": ["User"]}))


def test_pruning_spares_the_artifacts_of_another_store(tmp_path):
    url = {"storage.artifacts": f"file://{tmp_path}/bucket"}
    ours, theirs = (made_up.config(workdir=str(tmp_path / name), **url) for name in ("a", "b"))
    folders = [Path(lineage.artifact_root(c)[7:], "Trainer/model/7") for c in (ours, theirs)]
    for folder in folders:
        folder.mkdir(parents=True)
    lineage.prune_artifacts(ours)
    assert [folder.exists() for folder in folders] == [False, True]


def test_old_pages_go_but_outcomes_and_the_users_files_stay(tmp_path):
    config = made_up.config(workdir=str(tmp_path), **{"retention.reports": 2})
    (config.serving_dir / "1").mkdir(parents=True)
    for number in range(1, 6):
        outcome = made_up.outcome(version=number, finished=START + number * HOUR)
        publish(outcome, lambda: "page", reports_dir(config))
    for name in ("notes.json", "notes.html", "2026-01-01T000000.json"):
        (reports_dir(config) / name).write_text("[]")
    prune_reports(config)
    kept = [each.version for each in earlier_outcomes(config) if Path(each.report).exists()]
    assert (kept, len(earlier_outcomes(config))) == ([1, 4, 5], 5)
    assert (reports_dir(config) / "notes.html").exists()
