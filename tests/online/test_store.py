"""Both stores, against one contract."""

import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from pydantic import ValidationError

from pipeline.online.filling import fill
from pipeline.online.settings import open_store
from serving.store.base import Profile
from tests.ingestion.harness import HEADER, HOUR, START, configure, write_csv


@pytest.fixture
def config(tmp_path, store_url):
    rows = [(f"u{n % 2}", f"i{n}", START + n * HOUR, n % 3 == 0, f"app{n}") for n in range(8)]
    log = write_csv(tmp_path / "log.csv", [*HEADER, "app"], [*rows, ("", "i0", START, 1, "")])
    users = write_csv(
        tmp_path / "users.csv", ["user", "age", "taste"], [("u0", 30, "1 2"), ("idle", "", "")]
    )
    features = {"app": {"of": "user"}, "age": {"of": "user", "type": "number"}}
    features["taste"] = {"of": "user", "type": "vector"}
    config = configure(log, features, users=users, max_events=5)
    return config.changed({"workdir": str(tmp_path / "runs"), "online.store": store_url})


def clicks(*hours):
    return [{"time": START + hour * HOUR, "item": f"i{hour}"} for hour in hours]


def test_a_fill_gives_the_logs_events_and_loses_none_that_were_posted(config):
    store = open_store(config)
    store.add({"u0": Profile(clicks(6, 99))})
    assert store.filled_from() is None
    for _ in range(2):
        fill(config, store)
    assert store.filled_from()
    assert store.read(["u0", "u1", "idle", "nobody"]) == [
        Profile(clicks(0, 6, 99), {"app": "app6", "age": 30, "taste": [1, 2]}),
        Profile(clicks(3), {"app": "app7"}),
        Profile([], {"age": None, "taste": None}),
        Profile(),
    ]


def test_writers_side_by_side_lose_nothing_and_the_newest_are_kept(config):
    store = open_store(config)
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda n: store.add({"u": Profile(clicks(n % 150))}), range(300)))
    assert store.read(["u"])[0].events == clicks(*range(45, 150))


def test_what_is_idle_expires_and_a_notes_first_value_stays(config):
    store, soon = open_store(config.changed({"online.idle": "50ms"})), timedelta(milliseconds=50)
    store.add({"u": Profile(clicks(1), {"age": 1})})
    store.note("u", "brief", b"1", soon)
    assert [store.note("u", "n", value, timedelta(1)) for value in (b"1", b"2")] == [b"1"] * 2
    time.sleep(0.1)
    assert (store.read(["u"]), store.recall("u", "brief")) == ([Profile()], None)
    assert (store.recall("u", "n"), store.recall("v", "n")) == (b"1", None)


def test_forgetting_takes_one_users_all(config):
    store = open_store(config)
    for user in "uv":
        store.add({user: Profile([{"time": START, "item": f"secret of {user}"}], {"age": 1})})
        store.note(user, "n", f"secret of {user}".encode(), timedelta(1))
    store.forget(["u"])
    assert (store.read(["u"]), store.recall("u", "n")) == ([Profile()], None)
    assert store.read(["v"])[0].features == {"age": 1}
    assert store.recall("v", "n")
    assert not any(
        b"secret of u" in file.read_bytes() for file in config.pipeline_dir.glob("store/*")
    )


def test_a_password_stays_out_of_the_config():
    with pytest.raises(ValidationError, match="use DINFLOW_STORE_PASSWORD"):
        configure("log").changed({"online.store": "redis://:secret@localhost"})
