"""One shop with three objectives, positions and vectors: two days, and then new weights."""

import json
from dataclasses import dataclass

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import log_loss

from benchmarks import objectives as measured
from benchmarks.scenarios import LatePurchases
from pipeline import api
from pipeline.cli.query import print_ranking
from pipeline.cli.terminal import result_console
from pipeline.manifest import Manifest
from pipeline.registry.versions import find_version
from pipeline.simulator import DAY, START, Shop
from serving.client import RankingClient
from serving.errors import BadRequest
from serving.request import RankingRequest
from serving.server import EmbeddedServer
from tests.shops import dinflow

SEEN = {1: 1, 2: 0.7, 3: 0.4}
SETTINGS = {
    "data.split": {"validation": "1d", "test": "1d"},
    "data.columns.position": "slot",
    "objectives.like": {"column": "liked", "weight": -2},
    "features.picture": {"of": "item", "type": "vector"},
    "features.taste": {"of": "user", "type": "vector"},
    "features.query": {"of": "context", "type": "vector"},
    "model": {"kind": "base", "mlp": [32, 16]},
    "training": {"epochs": 3, "keep_negatives": 0.7},
    "gate.tolerance": 0.05,
}


@dataclass
class Story:
    shop: LatePurchases
    config: api.Config
    outcomes: list[api.Outcome]
    scores: pl.DataFrame  # of the second version

    def manifest(self, version):
        return Manifest.read(find_version(self.config, version).folder)


def as_text(vectors):
    return pl.Series([json.dumps(each) for each in vectors.round(3).tolist()])


@pytest.fixture(scope="module")
def story(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("objectives"), np.random.default_rng(0)
    shop = LatePurchases(folder, Shop(users=1200, items=300, days=14))
    count = len(shop.rows)
    slot = random.integers(1, 4, count)
    seen = random.random(count) < np.vectorize(SEEN.get, [float])(slot)
    shop.rows = shop.rows.with_columns(
        pl.col("clicked") * seen,
        pl.col("bought") & seen,
        slot=slot,
        liked=seen & (random.random(count) < np.where(shop.rows["page"] == "cart", 0.4, 0.05)),
        query=as_text(random.normal(size=(count, 2))),
    )
    for table, name, size in (("items", "picture", 5), ("users", "taste", 3)):
        rows = pl.read_csv(folder / f"{table}.csv")
        rows = rows.with_columns(as_text(random.normal(size=(len(rows), size))).alias(name))
        rows.write_csv(folder / f"{table}.csv")
    config, outcomes = shop.config.changed(SETTINGS), []
    for days in (13, 14):
        shop.export(days)
        outcomes.append(api.run(config))
    return Story(shop, config, outcomes, api.score(config))


def test_each_objective_is_gated_and_reported(story):
    assert [each.status for each in story.outcomes] == ["pushed"] * 2
    outcome, scores = story.outcomes[1], story.scores
    assert list(outcome.objectives) == ["click", "buy", "like"]
    assert outcome.objectives["click"] == outcome.test
    assert outcome.objectives["like"].auc > 0.7
    day = (pl.col("timestamp") - START) // DAY
    assert outcome.objectives["buy"].impressions == pytest.approx(
        len(story.shop.rows.filter(day == 10)), rel=0.05
    )
    assert scores["label/buy"].null_count() == len(scores)
    evaluation = find_version(story.config, 2).release.evaluation
    assert {each.value for each in evaluation.slices if each.live} >= {"buy", "like"}
    with open(outcome.report, encoding="utf-8") as report:
        page = report.read()
    assert "1 \N{MULTIPLICATION SIGN} click + 10" in page
    assert "The effect of each slot on like" in page


def test_scores_are_for_the_first_slot_and_log_loss_for_the_logged_one(story):
    factors = story.manifest(2).slots.factors
    assert_allclose(factors["click"][1:4], list(SEEN.values()), atol=0.1)
    assert factors["buy"] == factors["click"]
    slot = story.shop.rows["slot"].gather(story.scores["impression"].cast(int))
    for name, label in (("click", "label"), ("like", "label/like")):
        chance = story.scores[f"score/{name}"].to_numpy() * np.take(factors[name], slot)
        loss = story.outcomes[1].objectives[name].logloss
        assert loss == pytest.approx(log_loss(story.scores[label], chance), abs=1e-5)


def test_the_score_is_the_weighted_sum_and_a_purchase_needs_a_click(story):
    click, buy, like = (story.scores[f"score/{name}"] for name in ("click", "buy", "like"))
    assert_allclose(story.scores["score"], click + 10 * buy - 2 * like, atol=1e-5)
    assert (buy < click).all()


def test_a_warm_start_learns_the_purchases_whose_window_has_closed(story):
    first, second = story.manifest(1), story.manifest(2)
    assert second.start == "warm, from version 1"
    for manifest, days in ((first, 8), (second, 9)):
        assert manifest.lagging_until["buy"] == pytest.approx(START + days * DAY, abs=DAY / 10)


@pytest.mark.slow
def test_new_weights_train_nothing(story):
    assert api.run(story.config.changed({"objectives.buy.weight": 3})).status == "pushed"
    assert story.manifest(3).checks == story.manifest(2).checks  # which hold their seconds
    assert story.manifest(3).config.objectives["buy"].weight == 3
    after = api.score(story.config)
    assert after["score/buy"].equals(story.scores["score/buy"])
    assert_allclose(after["score"], story.scores["score"] - 7 * after["score/buy"], atol=1e-5)


@pytest.mark.slow
def test_compare_takes_a_list_of_kinds_and_shows_each_objective(story, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")  # so that no heading wraps
    file = story.shop.folder / "all.yaml"
    file.write_text(
        story.config.changed({"training.epochs": 1}).model_dump_json(exclude_unset=True)
    )
    lines = [
        line.split() for line in dinflow("compare", file, "--kinds", "bst").stdout.splitlines()
    ]
    assert lines[0][2:4] == ["Against", "bst"]
    aucs = {line[1]: float(line[2]) for line in lines if line[:1] == ["bst"] and len(line) == 6}
    assert aucs.keys() == {"buy", "like"}
    assert aucs["like"] > 0.7


def test_a_caller_gets_the_offline_scores_of_each_objective(story):
    offline = api.score(story.config).row(-1, named=True)
    row, folder = story.shop.rows.row(int(offline["impression"]), named=True), story.shop.folder
    user = pl.read_csv(folder / "users.csv").filter(user_id=row["user_id"]).row(0, named=True)
    clicks = story.shop.rows.filter(user_id=row["user_id"], clicked=1)
    asked = {
        "user": row["user_id"],
        "time": row["timestamp"],
        "history": clicks.select(item="item_id", time="timestamp").to_dicts(),
        "candidates": [row["item_id"]],
        "page": row["page"],
        "segment": user["segment"],
        "query": json.loads(row["query"]),
        "taste": json.loads(user["taste"]),
    }
    with (
        EmbeddedServer("shop", story.config.serving_dir) as server,
        RankingClient(server.target, "shop") as client,
    ):

        def scores(**changes):
            ranking = client.rank(RankingRequest.parse(asked | changes)).ranking
            return [each.score for each in ranking]

        reply = client.explain(RankingRequest.parse(asked))
        assert scores(query=[asked["query"]]) == pytest.approx([offline["score"]], abs=1e-5)
        assert (
            scores(query=None, taste=None) == scores(query=[0, 0], taste=[np.nan] * 3) != scores()
        )
        new = {"item": "new", "category": "c1", "tags": None, "price": 1}
        up, down = (new | {"picture": [sign] * 5} for sign in (1, -1))
        assert scores(candidates=[up]) != scores(candidates=[down])
        earlier = {"time": row["timestamp"] - 5000}
        assert scores(history=[up | earlier]) != scores(history=[down | earlier])
        with pytest.raises(BadRequest, match=r"taste is \[1\]: .* a list of 3 numbers"):
            scores(taste=[1])
    expected = {name: offline[f"score/{name}"] for name in ("buy", "click", "like")}
    assert reply.ranking[0].objectives == pytest.approx(expected, abs=1e-5)
    with result_console.capture() as table:
        print_ranking(reply)
    assert ["rank", "item", "score", *expected] in [
        line.split() for line in table.get().split("\n")
    ]


@pytest.mark.slow
def test_late_purchases_are_calibrated_against_their_final_labels(tmp_path):
    runs = list(measured.purchase_calibrations(tmp_path, "base"))
    assert {start for _, _, start, *_ in runs} == {"cold", "warm"}
    assert_allclose([ratio for *_, ratio in runs], 1, atol=0.1)


@pytest.mark.slow
def test_the_position_role_finds_the_true_relevance(tmp_path):
    ignored, with_role = measured.relevance_orders(tmp_path, "base").values()
    assert with_role > ignored + 0.05


@pytest.mark.slow
def test_vectors_close_half_of_the_gap_of_new_items(tmp_path):
    (known, new), with_vectors = measured.aucs_under_churn(tmp_path, "base").values()
    assert with_vectors[0] - with_vectors[1] < (known - new) / 2 < with_vectors[1] - new
