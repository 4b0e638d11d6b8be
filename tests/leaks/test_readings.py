"""Logs whose right reading is clear get it, with no setting."""

from collections import Counter

import polars as pl
import pytest

from pipeline.errors import DataError
from pipeline.ingestion.summary import Habits
from pipeline.simulator import Shop, simulate
from tests.ingestion.harness import DAY, HEADER, HOUR, START, configure, run, write_csv
from tests.leaks import logs
from tests.leaks.logs import SECOND, configured, later, save, shown
from tests.shops import dinflow


def request_times(result):
    return {
        (block["user"][0], item, time + after): time
        for split in ("train", "validation", "test")
        for block in result.records[split]
        for item, time, after in zip(
            block["item"], block["time"], block["shown_after"], strict=True
        )
    }


def as_rows(log):
    return sorted(log.select(pl.col("user", "item").cast(pl.String), "time", "label").rows())


@pytest.mark.parametrize(
    ("case", "arguments", "gap"),
    [*((logs.pages, [gap], gap) for gap in (3, 700, 4000)), (logs.named_pages, [], 40 * SECOND)],
)
def test_the_rows_of_a_page_share_its_first_moment(tmp_path, case, arguments, gap):
    found = request_times(run(configured(tmp_path, case, False, *arguments), partitions=2))
    rows = logs.page_rows(False, gap).with_columns(first=pl.min("time").over("page"))
    lateness = [found[str(u), str(i), t] - first for _, u, i, t, _, first in rows.rows()]
    assert max(lateness) == 0
    assert lateness.count(0) > 0.99 * len(rows)  # pages that overlap are one


def test_a_click_that_is_stamped_late_stays_on_its_page(tmp_path):
    summary = run(configured(tmp_path, logs.late_clicks, False)).summary
    assert summary.in_pages > 0.999 * summary.impressions
    assert summary.pages == pytest.approx(4000, abs=5)


def test_check_says_what_it_found(tmp_path):
    printed = dinflow("check", configured(tmp_path, logs.pages, False).file).stdout
    assert "Pages of several rows: 4,000, with 24,000 impressions, or 6.0 each." in printed
    assert "A click counts as known 1s after its impression" in printed


def test_a_robot_that_never_pauses_makes_many_requests(tmp_path):
    rows = [("robot", n, START + 500 * n, n % 2) for n in range(1200)]
    config = configure(write_csv(tmp_path / "log.csv", HEADER, rows))
    assert run(config).summary.pages == 10
    assert run(config.changed({"data.page_gap": 0})).summary.pages == 0


def test_a_request_id_that_comes_again_next_week_is_another_request(tmp_path):
    rows = [("u", n, START + after, 0, "r1") for n, after in enumerate([0, HOUR, 7 * DAY])]
    rows += [("u", 3, START + 2 * HOUR, 1, ""), ("u", 4, START + 3 * HOUR, 1, "")]
    log = write_csv(tmp_path / "log.csv", [*HEADER, "id"], rows)
    found = request_times(run(configure(log).changed({"data.columns.request": "id"})))
    assert [found[key] - START for key in sorted(found)] == [0, 0, 7 * DAY, 2 * HOUR, 3 * HOUR]


@pytest.mark.parametrize(
    ("case", "gap"),
    [
        *((logs.double_clicks, gap) for gap in (250, 20 * SECOND)),
        *((logs.shown_then_clicked, most) for most in (0, 90 * SECOND, 200 * SECOND)),
    ],
)
def test_the_rows_of_one_impression_count_once(tmp_path, case, gap):
    result, clean = run(configured(tmp_path, case, False, gap)), as_rows(shown(False))
    assert len(set(result.impressions()) ^ set(clean)) <= 2  # two showings may truly coincide
    assert result.summary.impressions == 20_000


def test_resent_clicks_are_found_among_resent_showings(tmp_path):
    log = shown(False)
    showings = later(log[::10].with_columns(pl.col("label") * 0), 4 * SECOND)
    rows = pl.concat([log, later(log.filter(label=1)[::2], 5 * SECOND), showings])
    summary = run(configured(tmp_path, lambda *_: save(tmp_path, impressions=rows), False)).summary
    assert (summary.impressions, summary.clicks) == (20_000, log["label"].sum())


def test_a_skip_and_a_click_on_one_date_are_two_showings(tmp_path):
    log = shown(False, items=15, users=200).with_columns(pl.col("time") // DAY * DAY)
    result = run(configured(tmp_path, lambda *_: save(tmp_path, impressions=log), False))
    assert result.impressions() == as_rows(log.unique())


def test_a_click_stamped_before_its_showing_is_the_same_impression(tmp_path):
    log = shown(False)
    rows = pl.concat(
        [log.with_columns(pl.col("label") * 0), later(log.filter(label=1), -3 * SECOND)]
    )
    summary = run(configured(tmp_path, lambda *_: save(tmp_path, impressions=rows), False)).summary
    assert (summary.impressions, summary.clicks) == (20_000, log["label"].sum())


def test_a_click_row_is_known_from_its_own_time_and_lends_no_context(tmp_path):
    rows = [("u", n, START + n * HOUR, 0, "home") for n in range(40)]
    rows += [("u", n, START + n * HOUR + 90 * 60_000, 1, "detail") for n in range(30)]
    log = write_csv(tmp_path / "log.csv", [*HEADER, "page"], rows)
    config = configure(log, {"page": {"of": "context"}}, event_kinds=True)
    blocks = run(config, block=(1, 99)).records["train"]
    assert {block["context/page"][0] for block in blocks} == {"home"}
    assert [(block["label"], block["event/kind"]) for block in blocks[1:3]] == [
        ([1], ["skip"]),
        ([1], ["skip", "skip", "click"]),
    ]


def test_items_that_are_truly_shown_again_stay_apart(tmp_path):
    log = simulate(Shop(users=800, items=100, last_click_effect=2)).impressions
    log = log.select(user="user_id", item="item_id", time="timestamp", label="clicked")
    summary = run(configured(tmp_path, lambda *_: save(tmp_path, impressions=log), False)).summary
    assert summary.habits == Habits(page_gap=SECOND, repeat_window=SECOND)


def test_a_purchase_that_is_sent_again_counts_once(tmp_path):
    sales = logs.purchases(False, 5000)
    both = pl.concat([sales, later(sales[::3], 30 * SECOND)])
    config = configured(
        tmp_path, lambda *_: save(tmp_path, logs.POSITIVES, impressions=both), False
    )
    assert run(config).summary.impressions == len(sales)


def test_no_count_tells_of_a_click(tmp_path):
    result = run(configured(tmp_path, logs.feature_from_clicks, False), partitions=2)
    met = Counter(
        item for _, item in {row[:2] for row in result.impressions("train", "validation")}
    )
    assert +Counter(result.catalog("catalog_users")) == met
    assert set(result.catalog("catalog/shelf").values()) == {""}
    assert "features.shelf is missing for 100%" in result.summary.notes[0]


def test_an_event_that_no_impression_prompted_describes_its_item(tmp_path):
    log = [("u", item, START + (10 + n) * HOUR, 1) for n, item in enumerate([*"abcd", *"efghijk"])]
    events = [("u", "a", START, "before"), ("u", "b", START + 12 * HOUR, "after")]
    events += [("v", "c", START + 14 * HOUR, "another"), ("v", "d", START + DAY, "too late")]
    config = configure(
        write_csv(tmp_path / "log.csv", HEADER, log),
        {"shelf": {"of": "item"}},
        behaviors=write_csv(tmp_path / "events.csv", [*HEADER[:3], "shelf"], events),
    )
    shelves = run(config).catalog("catalog/shelf")
    assert [shelves[item] for item in "abcd"] == ["before", "", "another", ""]


def test_negatives_are_as_new_as_their_positives(tmp_path):
    result = run(configured(tmp_path, logs.long_tail_of_purchases, False))
    trained = {row[1] for row in result.impressions("train")}
    test = pl.DataFrame(result.impressions("test"), HEADER, orient="row")
    new = test.group_by("label").agg((~pl.col("item").is_in(trained)).mean())["item"]
    assert new[0] == pytest.approx(new[1], abs=0.03)
    assert new[0] > 0.5


@pytest.mark.parametrize(
    ("lead", "share", "kinds", "delay"),
    [(2 * SECOND, 10, False, "5s"), (8 * HOUR - 5000, 1, False, "8h"), (2 * SECOND, 1, True, "5s")],
    ids=["a tenth of the clicks", "another time zone", "told by its kind"],
)
def test_clicks_that_precede_their_impressions_are_refused(tmp_path, lead, share, kinds, delay):
    log = shown(False, items=5000)
    events = later(log if kinds else log.filter(label=1)[::share], -lead - 1)
    data = {"event_kinds": kinds, "columns": {name: name for name in HEADER} | {"kind": "label"}}
    files = {"impressions": log, "behaviors": events}
    config = configured(tmp_path, lambda *_: save(tmp_path, data, **files), False)
    with pytest.raises(DataError, match=f"data.history_delay to {delay}"):
        run(config)
    assert run(config.changed({"data.history_delay": delay})).summary.impressions == len(log)
