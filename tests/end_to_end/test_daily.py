"""A work folder through several days. The tests share it, and each runs the days that it needs."""

import signal
from pathlib import Path

import polars as pl
import pytest

from pipeline import api
from pipeline.errors import DinflowError, GateRefusal
from pipeline.evaluation.blocks import split_blocks
from pipeline.evaluation.results import UNSEEN
from pipeline.records import TEST
from pipeline.registry import lineage, releases, versions
from pipeline.runners.lock import exclusive
from pipeline.simulator import DAY, START, Shop
from tests.end_to_end.days import Days
from tests.end_to_end.stopping import stop_a_run
from tests.shops import sklearn_gauc


def served(config):
    return sorted(path.name for path in config.serving_dir.iterdir())


@pytest.fixture(scope="module")
def story(tmp_path_factory):
    """What each run gave, and what the serving folder held after it."""
    days = Days(
        tmp_path_factory.mktemp("daily"),
        Shop(users=1500, items=300, days=9),
        gate={"slices": ["page", "tags", "segment"], "tolerance": 0.02},
        retention={"runs": 1},
    )
    # One visitor is so busy that their test impressions fill several records.
    busy = pl.col("user_id").str.ends_with("7") & (pl.col("timestamp") >= START + 7 * DAY)
    days.log = days.log.with_columns(user_id=pl.when(busy).then(pl.lit("u7")).otherwise("user_id"))
    told = {"config": days.config}

    def run(name, config):
        told[name], told[f"{name}: served"] = api.run(config), served(config)

    days.arrive(*range(6))
    told["interrupted"] = stop_a_run(days.file, "ClickLogExampleGen", 1, signal.SIGINT)
    run("first", days.config)
    days.arrive(6, scrambled=True)
    run("scrambled", days.config)
    days.arrive(7)
    config = days.excluding(6)
    run("excluded", config)
    [told["steps"]] = lineage.recent_runs(config, 1)
    told["version"] = versions.live_version(config)
    told["release"], told["manifest"] = told["version"].release, told["version"].manifest
    told["scores"] = api.score(config)
    releases.roll_back(config)
    told["live scores"] = api.score(config)
    run("after rollback", config)
    told["days"] = days
    return told


def test_ctrl_c_stops_a_run_cleanly_and_the_next_one_pushes(story):
    status, printed = story["interrupted"]
    assert (status, "Traceback" in printed) == (130, False)
    assert story["first: served"] == ["1"]


def test_a_scrambled_day_is_refused_and_the_live_version_stays(story):
    assert (story["first"].status, story["scrambled"].status) == ("pushed", "rejected")
    assert "not clearly better than chance" in story["scrambled"].reason
    assert story["scrambled: served"] == ["1"]


def test_with_that_day_excluded_the_next_starts_warm_and_pushes(story):
    assert (story["excluded"].status, story["excluded: served"]) == ("pushed", ["1", "2"])
    assert story["manifest"].start == "warm, from version 1"


def test_both_models_gauc_is_exact_also_for_users_who_span_records(story):
    [blocks] = split_blocks(story["steps"]["ClickLogExampleGen"].outputs["examples"], TEST)
    assert blocks.impressions.filter(user="u7")["block"].n_unique() > 1
    ours, theirs = sklearn_gauc(story["scores"]), sklearn_gauc(story["live scores"])
    [compared] = [s for s in story["release"].evaluation.slices if (s.name, s.value) == UNSEEN]
    found = (story["excluded"].test.gauc, compared.live.gauc, compared.changes["gauc"].value)
    assert found == pytest.approx((ours, theirs, ours - theirs), abs=1e-6)


def test_slices_cover_the_split(story):
    slices = {(s.name, s.value): s.candidate for s in story["release"].evaluation.slices}
    for name in ("user", "item", "history length", "page", "segment"):
        parts = [each.impressions for (of, _), each in slices.items() if of == name]
        assert sum(parts) == len(story["scores"])
        assert len(parts) > 1
    log = story["days"].log.select("page", user="user_id", item="item_id", time="timestamp")
    items = pl.read_csv(story["days"].folder / "items.csv").rename({"item_id": "item"})
    scores = story["scores"].join(log, on=["user", "item", "time"]).join(items, on="item")
    tagged = scores.filter(pl.col("tags").str.split("|").list.contains("t1"))
    assert slices["page", "cart"].gauc == pytest.approx(sklearn_gauc(scores.filter(page="cart")))
    assert slices["tags", "t1"].gauc == pytest.approx(sklearn_gauc(tagged))


def test_an_unchanged_run_does_not_push_a_rolled_back_model_again(story):
    assert (story["after rollback"].status, story["after rollback"].version) == ("unchanged", 1)
    assert story["after rollback: served"] == ["1", "rolled-back-2"]


def test_old_artifacts_are_pruned(story):
    artifacts = story["config"].pipeline_dir / "artifacts"
    kept = [str(folder) for folder in artifacts.glob("Trainer/model/*")]
    assert kept == [story["steps"]["Trainer"].outputs["model"]]


def test_a_second_run_is_refused_while_the_first_is_alive(story):
    with exclusive(story["config"]), pytest.raises(DinflowError, match="Another dinflow command"):
        api.run(story["config"])


@pytest.mark.slow
def test_a_live_model_that_cannot_be_compared_stays_until_the_change_is_accepted(story):
    config = story["days"].excluding(6)
    fewer = config.model_dump(mode="json")["features"]
    del fewer["page"]
    config = config.changed({"features": fewer, "gate.slices": [], "data.max_events": 20})
    refused = api.run(config)
    assert (refused.status, versions.live_version(config).number) == ("rejected", 1)
    assert "it needs page" in refused.reason

    accepted = api.run(config.changed({"gate.accept_changes": True}))
    [steps] = lineage.recent_runs(config, 1)
    rerun = {name for name, step in steps.items() if not step.cached}
    assert rerun == {"DataGate", "Evaluator", "ServingCheck", "Pusher", "Report"}
    assert (accepted.status, accepted.version) == ("staged", 3)  # as version 2 was rolled back
    api.promote(config, 3)
    assert (
        versions.live_version(config).manifest.start == "cold, because the architecture has changed"
    )
    assert api.run(config).status == "unchanged"

    with pytest.raises(GateRefusal, match=r"(?s)Impressions went from.*--accept-changes") as error:
        api.run(config.changed({"data.split": {"train": "6h", "validation": "6h", "test": "6h"}}))
    page = Path(error.value.report).read_text()
    assert "Impressions went from" in page
    assert "Version 3 stays live" in page
    assert "before the training window" in page
