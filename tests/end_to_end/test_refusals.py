"""Refusals, with their messages and exit statuses."""

import gzip
import json

import polars as pl
import pytest

from pipeline import api
from pipeline.errors import DataError
from tests.shops import dinflow, write_config, write_log


def test_random_labels_are_rejected_and_nothing_is_pushed(tmp_path):
    write_log(tmp_path)
    log = pl.read_csv(tmp_path / "impressions.csv")
    log.with_columns(pl.col("clicked").shuffle(seed=0)).write_csv(tmp_path / "impressions.csv")
    # Through the Tuner too, which must not find a setting that leaks.
    tuning = {"trials": 2, "space": {"model.mlp": [[8], [16, 8]]}}
    config = write_config(tmp_path, model={"kind": "din"}, tuning=tuning)
    outcome = api.run(api.load_config(config))
    assert (outcome.status, outcome.version) == ("rejected", None)
    assert outcome.test.auc == pytest.approx(0.5, abs=0.04)
    assert "not clearly better than chance" in outcome.reason
    assert not list(tmp_path.glob("runs/serving/shop/*"))

    [trials] = tmp_path.glob("runs/pipelines/shop/artifacts/Tuner/tuner_results/*/*.json")
    best, other = json.loads(trials.read_text())
    [manifest] = tmp_path.glob("runs/pipelines/shop/artifacts/Trainer/model/**/training.json")
    manifest = json.loads(manifest.read_text())
    assert best["score"] > other["score"]
    assert manifest["config"]["model"]["mlp"] == tuning["space"]["model.mlp"][best["model.mlp"]]
    assert manifest["best"]["same_moment_gauc"] - manifest["best"]["logloss"] == pytest.approx(
        best["score"]
    )


@pytest.mark.parametrize(
    ("cause", "spoil"),
    [
        ("is empty", lambda _: b""),
        ("header", lambda clean: clean.partition(b"\n")[0] + b"\n"),
        ("'clicked'", lambda clean: clean.replace(b"clicked", b"click", 1)),
    ],
)
def test_a_run_names_the_bad_file_and_the_cause(config, cause, spoil):
    log = config.with_name("impressions.csv")
    log.write_bytes(spoil(log.read_bytes()))
    with pytest.raises(DataError) as error:
        api.run(api.load_config(config))
    assert str(log) in str(error.value)
    assert cause in str(error.value).replace(str(log), "")


def test_bad_input_ends_with_status_2_and_no_traceback(config, tmp_path):
    clean = (tmp_path / "impressions.csv").read_bytes()
    (tmp_path / "cut.csv.gz").write_bytes(gzip.compress(clean)[:-9000])
    cases = [("check", "cut.csv.gz", "truncated"), ("run", "none-*.csv", "matches no file")]
    for command, name, cause in cases:
        other = tmp_path / "other.yaml"
        other.write_text(config.read_text().replace("impressions.csv", name))
        message = dinflow(command, other, status=2).stderr
        assert cause in message
        assert "Traceback" not in message
    assert "none to roll back to" in dinflow("rollback", config, status=2).stderr
    assert "No such file" in dinflow("run", tmp_path / "absent.yaml", status=2).stderr
