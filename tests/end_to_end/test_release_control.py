"""A shop with pages, positions and a model of its own, whose operator stages and rolls back."""

import json
import logging
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import ndcg_score, roc_auc_score

from pipeline import api
from pipeline.errors import DataError
from pipeline.evaluation.results import UNSEEN
from pipeline.registry import releases, versions
from serving.client import RankingClient
from serving.request import RankingRequest
from serving.server import EmbeddedServer
from tests.ingestion.harness import DAY, HEADER, START
from tests.leaks.logs import configured, save, shown
from tests.report.made_up import text
from tests.shops import dinflow

ROLES = {"request": "page", "position": "slot", "baseline": "old_score"}
DATA = {
    "columns": {name: name for name in HEADER} | ROLES,
    "split": {"validation": "1d", "test": "1d"},
}
day = (pl.col("time") - START) // DAY


def shop_log():
    """Only an item's shelf matters, and from day 7 on a quarter of the items shown are new."""
    random, pages = np.random.default_rng(0), shown(False, rows=6000, users=200, days=9)
    log = pages.with_row_index("page")[np.repeat(np.arange(len(pages)), 5)]
    item = np.argsort(random.random((len(pages), 200)))[:, :5].ravel()
    item += 200 * ((log.select(day).to_series().to_numpy() >= 7) & (random.random(len(log)) < 0.25))
    log = log.with_columns(item=item, old_score=100 * (item % 2 + random.normal(0, 2, len(log))))
    log = log.with_columns(slot=pl.col("old_score").rank("ordinal", descending=True).over("page"))
    chance = (0.15 + 0.6 * (item % 2)) / log["slot"].to_numpy() ** 0.5
    return log.with_columns(
        user=pl.format("customer-{}", "user"),
        label=(random.random(len(log)) < chance).astype(int),
        app=pl.when(pl.col("user") < 2).then(pl.lit("beta")).otherwise(pl.lit("stable")),
    )


LOG = shop_log()


def until(folder, last_day, **sections):
    log = LOG.filter(day <= last_day)
    items = log.select("item", shelf=pl.col("item") % 2, weight=pl.col("item") * 1.5).unique()
    files = {"impressions": log, "items": items.sort("item")}
    small = {"model": {"kind": "base"}, "training": {"epochs": 2}}
    small["gate"] = {"slices": ["app", "weight"], "beat_baseline": True}
    # The order within a shelf is noise, which on a day of rows moves GAUC by 0.01.
    small["gate"]["tolerance"] = 0.03
    features = {"shelf": {"of": "item"}}
    return configured(
        folder, lambda *_: save(folder, DATA, features, **files), True, **small | sections
    )


class RollBackOnce(logging.Handler):
    def __init__(self, config):
        super().__init__()
        self.config, self.done = config, False

    def emit(self, record):
        if "epoch" in record.getMessage() and not self.done:
            self.done = bool(releases.roll_back(self.config))


@pytest.fixture(scope="module")
def story(tmp_path_factory):
    folder, told = tmp_path_factory.mktemp("control"), {}
    config = told["config"] = until(folder, 6)
    told["staged"] = json.loads(dinflow("run", config.file, "--stage", "--json").stdout)
    told["before promote"] = versions.live_version(config)
    told["scores"] = api.score(config, version=1)
    dinflow("promote", config.file, 1)

    config = until(folder, 7)
    told["second"] = api.run(config)

    config, logger = until(folder, 8), logging.getLogger("pipeline.trainer.fit")
    logger.setLevel(logging.INFO)
    logger.addHandler(handler := RollBackOnce(config))
    try:
        told["during a rollback"] = api.run(config)
    finally:
        logger.removeHandler(handler)
    return told


def test_a_staged_version_waits_for_its_promotion(story):
    staged = story["staged"]
    assert (staged["status"], staged["version"], story["before promote"]) == ("staged", 1, None)
    assert (story["second"].status, story["second"].version) == ("pushed", 2)


def test_a_rollback_during_training_holds(story):
    outcome, config = story["during a rollback"], story["config"]
    assert (outcome.status, outcome.needs_attention) == ("staged", True)
    assert "because version 2 was rolled back" in outcome.reason
    listed = json.loads(dinflow("versions", config.file, "--json").stdout)["versions"]
    assert [each["state"] for each in listed] == ["live", "rolled back", "staged"]
    assert api.run(config).status == "unchanged"


def by_user(rows, group, score):
    """Each user's share of rightly ordered pairs within the groups, weighted by impressions."""
    shares, weights = [], []
    for own in rows.partition_by("user"):
        mixed = [part for part in own.partition_by(group) if part["label"].n_unique() == 2]
        pairs = [part["label"].sum() * (1 - part["label"]).sum() for part in mixed]
        if mixed:
            aucs = [roc_auc_score(part["label"], part[score]) for part in mixed]
            shares.append(np.average(aucs, weights=pairs))
            weights.append(len(own))
    return np.average(shares, weights=weights)


def test_same_moment_gauc_and_ndcg_equal_those_of_grpc_requests(story):
    config, pages = story["config"], []
    with (
        EmbeddedServer("case", config.serving_dir) as server,
        RankingClient(server.target, "case") as client,
    ):
        for page in LOG.filter(day == 6).partition_by("page"):
            user, time = page.select("user", "time").row(0)
            history = LOG.filter(user=user, label=1).select("item", "time").to_dicts()
            asked = {"user": user, "time": time, "history": history}
            reply = client.rank(RankingRequest(**asked, candidates=page["item"].to_list()))
            scores = {int(each.item): each.score for each in reply.ranking}
            pages.append(page.with_columns(score=pl.col("item").replace_strict(scores)))
    test = story["staged"]["test"]
    assert test["same_moment_gauc"] == pytest.approx(
        by_user(pl.concat(pages), "page", "score"), abs=1e-6
    )
    mixed = [page for page in pages if page["label"].n_unique() == 2]
    ndcg = ndcg_score([page["label"] for page in mixed], [page["score"] for page in mixed])
    assert test["ndcg"] == pytest.approx(ndcg, abs=1e-6)


def test_the_present_model_is_compared_at_equal_positions(story):
    theirs = story["staged"]["baselines"]["baseline"]
    scores = story["scores"].join(
        LOG.cast({"item": pl.String}), on=["user", "item", "time", "label"]
    )
    ours, expected = (by_user(scores, "slot", name) for name in ("score", "old_score"))
    assert theirs["same_position_gauc"] == pytest.approx(expected, abs=1e-6)
    assert theirs["changes"]["same_position_gauc"]["value"] == pytest.approx(
        ours - expected, abs=1e-6
    )
    assert theirs["gauc"] > expected + 0.05  # the positions' doing
    assert theirs["calibration"] == pytest.approx(1, abs=0.1)
    assert story["staged"]["baselines"]["item click rate"]["gauc"] > 0.65


def test_items_newer_than_the_live_model_do_not_tilt_the_comparison(story):
    slices = versions.find_version(story["config"], 2).release.evaluation.slices
    [compared] = [each for each in slices if (each.name, each.value) == UNSEEN]
    assert abs(compared.changes["logloss"].value) < 0.005  # a blind live model loses 0.02


def test_the_report_slices_by_any_column_and_names_no_user(story):
    page = Path(story["staged"]["report"]).read_text()
    beta = LOG.filter(day == 6, app="beta")
    assert f"beta {len(beta)} {beta['user'].n_unique()} \N{EN DASH} 0." in text(page, "slices")
    assert "weight 0.0 to " in text(page, "slices")
    assert "Staged version 1" in text(page, "verdict")
    assert "GAUC at equal positions" in text(page, "baselines")
    assert "User 1" in text(page, "attention")
    assert "customer-" not in page


def test_rows_that_a_version_was_trained_on_are_no_test_scores(story):
    config = story["config"].changed({"data.split": {"validation": "1d", "test": "6d"}})
    assert api.score(config)["time"].min() // DAY == START // DAY + 6  # 5 was validation
    assert len(api.score(config, "validation")) == len(LOG.filter(day == 2))
    earlier = story["config"].changed(
        {"data.exclude": [{"start": "2026-01-07", "end": "2026-02-01"}]}
    )
    with pytest.raises(DataError, match="Version 1 was trained on the whole period of the test"):
        api.score(earlier)
