"""One shop, from its first model through a day on the service to a user who is forgotten.

The tests build on each other, in this order.
"""

import gzip
from dataclasses import dataclass

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from benchmarks.visitors import Visitors, post
from benchmarks.week import week_on_the_service
from pipeline import api
from pipeline.cli.rank import rank
from pipeline.errors import DataError
from pipeline.ingestion.served.journal import ServedLog
from pipeline.online.forgetting import forget
from pipeline.online.replay import replay
from pipeline.online.settings import open_store
from pipeline.registry import versions
from pipeline.simulator import DAY, START
from serving.saved_model import LoadedModel
from tests.online.servers import client_of

DAYS = 6
SMALL = {"model": {"kind": "din", "mlp": [32, 16]}, "training": {"epochs": 3}}
LENIENT = {"gate": {"tolerance": 0.1, "calibration_tolerance": 0.5, "max_click_rate_change": 5}}


@dataclass
class Loop:
    visitors: Visitors
    config: api.Config
    offline: pl.DataFrame  # version 1 on its test split
    shown: pl.DataFrame  # on the service


@pytest.fixture(scope="module")
def loop(tmp_path_factory):
    visitors = Visitors(tmp_path_factory.mktemp("loop"), 300, 400, **SMALL, **LENIENT)
    visitors.write_days_before(DAYS)
    config = api.load_config(visitors.config_file)
    assert api.run(config).status == "pushed"
    offline = api.score(config)
    with client_of(config) as http:
        shown = visitors.spend(DAYS, str(http.base_url))
    return Loop(visitors, config, offline, shown)


def test_impressions_replayed_as_events_get_their_offline_scores(loop, store_url, tmp_path):
    """Into an empty store."""
    (tmp_path / "serving").symlink_to(loop.config.serving_dir.parent)
    online = {"store": store_url}
    config = loop.config.changed({"workdir": str(tmp_path), "online": online})
    open_store(config).record_fill("by the test")
    folder = loop.visitors.folder
    log = pl.read_csv(folder / "before.csv").join(pl.read_csv(folder / "users.csv"), on="u")
    kind = pl.when("hit").then(pl.lit("click")).otherwise(pl.lit("shown"))
    offline = loop.offline.select("score", u="user", i=pl.col("item").cast(int), at="time")
    with client_of(config) as http:
        for part in log.select(user="u", item="i", time="at", kind=kind).iter_slices(10_000):
            post(http, "/v1/events", part.to_dicts())
        for page in log.join(offline, on=["u", "i", "at"]).sort("at")[:1000].partition_by("at"):
            asked = page.select("age", "page", user="u", time="at").row(0, named=True)
            ranking = post(http, "/v1/rank", asked | {"candidates": page["i"].to_list()})["ranking"]
            served = {int(each["item"]): each["score"] for each in ranking}
            assert served == pytest.approx(dict(page.select("i", "score").rows()), abs=1e-5)


def test_only_what_was_shown_is_logged_and_a_run_reads_it(loop):
    log = ServedLog(loop.config)
    logged = log.impressions(log.days[0])
    assert len(logged) == len(loop.shown) == 4000
    assert logged["label"].count() == loop.shown["clicked"].sum()
    assert set(logged["position"]) == set(range(1, 11))
    closed = logged.filter(pl.col("time") <= log.newest() - 30 * 60_000)
    test = api.check(loop.config).splits["test"]
    assert (test.impressions, test.clicks) == (len(closed), closed["label"].count())
    assert test.empty_values == {"category": 0, "age": 0, "page": 0}
    outcome = api.run(loop.config)
    assert (outcome.status, outcome.test.impressions) == ("pushed", len(closed))


def test_a_replay_agrees_until_an_event_comes_late(loop):
    replayed = replay(loop.config, 1)
    assert (replayed.differing, replayed.compared > 3800) == (0, True)
    log = ServedLog(loop.config)
    skips = log.impressions(log.days[0]).filter(pl.col("label").is_null())
    late = skips.filter(pl.col("time").n_unique().over("user") > 2).row(0, named=True)
    with client_of(loop.config) as http:
        post(http, "/v1/events", [{key: late[key] for key in ("user", "item", "time", "request")}])
    differing = replay(loop.config, 1).largest
    of_user = skips.filter(user=late["user"])["request"]
    assert differing
    assert {each.request for each in differing} <= set(of_user) - {late["request"]}


@pytest.mark.parametrize("by_user", [False, True])
def test_rank_gives_the_services_best(loop, tmp_path, by_user):
    names = [Visitors.name(n) for n in (1, 2, 3)] + ["=new()"]
    users = pl.DataFrame({"U": names, "page": ["home", "cart"] * 2})
    candidates = pl.DataFrame({"i": range(150)})
    if by_user:
        candidates = candidates.with_columns(u=pl.Series(names).gather(np.arange(150) % 7 % 4))
    users.write_csv(tmp_path / "users.csv", separator=";")
    candidates.write_parquet(tmp_path / "candidates")
    files = [tmp_path / name for name in ("users.csv", "candidates", "best.csv")]
    rank(loop.config.file, *files, top=5, time="2026-01-09")
    best = pl.read_csv(files[-1])
    assert best.columns == ["user", "item", "rank", "score"]
    with client_of(loop.config) as http:
        for user, page in users.rows():
            items = (candidates.filter(u=user) if by_user else candidates)["i"].to_list()
            asked = {"user": user, "page": page, "time": START + 8 * DAY, "candidates": items}
            top = pl.DataFrame(post(http, "/v1/rank", asked)["ranking"][:5])
            own = best.filter(user=user.replace("=", "'="))
            assert own["rank"].to_list() == [1, 2, 3, 4, 5]
            assert own["item"].cast(str).equals(top["item"])
            assert_allclose(own["score"], top["score"], atol=1e-5)
    pl.DataFrame({"user": names}).write_csv(files[0])
    with pytest.raises(DataError, match="--users: there is no column 'u'"):
        rank(loop.config.file, *files)


def scores_by_version(config, user):
    request = {
        "user": np.array([user], object),
        "time": np.array([START]),
        "age": np.ones(1, "float32"),
        "history_length": np.array([0]),
        "history_time": np.zeros((1, 0), np.int64),
        **dict.fromkeys(("history_item", "history_kind"), np.zeros((1, 0), object)),
        **{name: np.array([[value]], object) for name, value in (("item", "1"), ("page", "home"))},
    }
    scores = {}
    for version in versions.all_versions(config):
        with LoadedModel(version.folder) as model:
            scores[version.number] = model.run("serving_default", request)["score"].item()
    return scores


def files_naming(config, user):
    def content(file):
        if file.suffix == ".parquet":
            return pl.read_parquet(file).write_csv().encode()
        return gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()

    files = (file for file in config.pipeline_dir.parents[1].rglob("*") if file.is_file())
    return {file.suffix for file in files if user.encode() in content(file)}


def test_a_forgotten_user_is_nowhere_and_unknown_to_every_version(loop):
    config, (user, other) = loop.config, loop.shown["user"].unique(maintain_order=True)[:2]
    known, others, unknown = (scores_by_version(config, each) for each in (user, other, "nobody"))
    assert all(known[number] != unknown[number] for number in (1, 2))
    assert files_naming(config, user) >= {".gz", ".jsonl", ".parquet"}
    rows = api.check(config).sources["impressions"].rows_used
    asked = {"user": user, "page": "home", "candidates": [1]}
    with client_of(config) as http:
        done = forget(config, [user])
        request = post(http, "/v1/rank", asked)["request"]
        event = {"user": user, "item": 1, "time": START, "request": request}
        post(http, "/v1/events", [event, event | {"kind": "shown"}])
    assert done.live == 3
    assert config.data.impressions.path in done.out_of_reach[0]
    assert scores_by_version(config, user) == unknown | {3: unknown[2]}
    assert scores_by_version(config, other) == others | {3: others[2]}
    assert not open_store(config).read([user])[0].events
    assert not files_naming(config, user)
    assert user not in api.score(config, "train")["user"]
    left = api.check(config).sources["impressions"]
    assert (left.set_aside["forgotten user"] > 0, left.rows_used < rows) == (True, True)
    assert not files_naming(config, user)


@pytest.mark.slow
def test_a_week_on_the_services_own_log(tmp_path):
    days = list(week_on_the_service(tmp_path, "base"))
    assert [day.status for day in days] == ["pushed"] * 7
    assert_allclose([day.calibration for day in days], 1, atol=0.1)
