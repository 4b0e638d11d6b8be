"""Objectives besides the main one: their labels, masks and periods."""

import pytest
from pydantic import ValidationError

from pipeline.errors import DataError
from pipeline.evaluation.data_gate.fitness import unfit
from tests.ingestion.harness import DAY, HOUR, START, configure, run, write_csv

HEADER = ["user", "item", "time", "impression", "click", "like"]
BY_DAY = {"validation": "1d", "test": "1d"}


def moment(hour):
    return START + 1 + hour * HOUR


def shop(folder, orders, objectives=(), order_header=HEADER[:3], shown=None, **data):
    """By default an impression each hour for ten days, of which the even ones are clicked."""
    shown = shown or [("u", f"i{n}", moment(n), n, 1 - n % 2, int(n % 3 == 0)) for n in range(240)]
    ends = [[row[2] if name == "time" else "z" for name in order_header] for row in shown[::239]]
    orders = [*orders, *ends]  # so that the table covers the log
    buy = {"events": write_csv(folder / "orders.csv", order_header, orders), "window": "2d"}
    objectives = {"click": {"column": "click"}, "buy": buy | {"after": "click"}} | dict(objectives)
    log, columns = write_csv(folder / "log.csv", HEADER, shown), {n: n for n in HEADER[:4]}
    return configure(log, None, objectives, columns=columns, split=BY_DAY, page_gap=0, **data)


def labels(result, split, name):
    """By impression."""
    blocks = result.records[split]
    return {int(n): x for b in blocks for n, x in zip(b["impression"], b[name], strict=True)}


def test_a_late_objective_is_masked_and_has_periods_of_its_own(tmp_path):
    """The last two days are open for it, the purchases that have come in them included."""
    orders = [("u", f"i{n}", moment(n + 5)) for n in range(0, 232, 4)]
    result = run(shop(tmp_path, orders, {"like": {"column": "like"}}), partitions=2)
    bought = {n: int(n % 4 == 0) for n in range(240)}
    assert labels(result, "train", "label/buy") == {
        n: bought[n] if n < 144 else -1 for n in range(192)
    }
    assert labels(result, "validation-buy", "label/buy") == {n: bought[n] for n in range(144, 168)}
    assert labels(result, "test-buy", "label/buy") == {n: bought[n] for n in range(168, 192)}
    for split, first in (("validation", 192), ("test", 216)):
        hours = range(first, first + 24)
        assert labels(result, split, "label/buy") == dict.fromkeys(hours, -1)
        assert labels(result, split, "label/like") == {n: int(n % 3 == 0) for n in hours}
    assert result.summary.impressions == 240
    assert result.summary.objectives["buy"]["test"].outcomes == 6


def test_a_purchase_belongs_to_the_click_and_not_to_a_later_skip(tmp_path):
    shown = [("u", "a" if n < 2 else "b", moment(n), n, 1 - n % 2, 0) for n in range(240)]
    result = run(shop(tmp_path, [("u", "a", moment(9))], shown=shown))
    assert [n for n, label in labels(result, "train", "label/buy").items() if label == 1] == [0]


@pytest.mark.parametrize("partitions", [1, 3])
def test_tables_can_be_joined_by_id_and_by_user_in_one_run(tmp_path, partitions):
    clicks = write_csv(tmp_path / "clicks.csv", ["impression"], [(n,) for n in (3, 4, 5)])
    orders = [("u", f"i{n}", moment(9)) for n in (2, 4)]
    result = run(shop(tmp_path, orders, {"click": {"events": clicks}}), partitions)
    for name, wanted in (("label", [3, 4, 5]), ("label/buy", [4])):
        assert sorted(n for n, x in labels(result, "train", name).items() if x == 1) == wanted


def test_a_stranger_has_no_purchase_label_unless_an_id_joins_it(tmp_path):
    shown = [("" if n == 2 else "u", f"i{n}", moment(n), n, 1, 0) for n in range(240)]
    for header, label in ((HEADER[:3], -1), (["impression"], 0)):
        result = run(shop(tmp_path, [], order_header=header, shown=shown))
        assert labels(result, "train", "label/buy")[2] == label


def test_a_column_with_a_window_is_masked_too_and_makes_a_main_objective_wait(tmp_path):
    waiting = {
        "click": {"column": "click", "window": "3h"},
        "like": {"column": "like", "window": "1d"},
    }
    result = run(shop(tmp_path, [], waiting))
    assert result.summary.sources["impressions"].set_aside == {"window still open": 3}
    assert max(labels(result, "test-like", "label/like")) == 239 - 24


def test_a_repeated_row_brings_its_like(tmp_path):
    shown = [("u", f"i{n}", moment(n), n, 1, 0) for n in range(240)]
    shown.insert(1, ("u", "i0", moment(0), 0, 1, 1))
    result = run(shop(tmp_path, [], {"like": {"column": "like"}}, shown=shown))
    assert (result.summary.impressions, labels(result, "train", "label/like")[0]) == (240, 1)


def test_an_excluded_day_is_no_held_out_period(tmp_path):
    config = shop(tmp_path, [], exclude=[{"start": "2026-01-08", "end": "2026-01-09"}])
    period = run(config).summary.objectives["buy"]["test"]
    assert period.impressions >= 23
    assert period.last_time < START + 7 * DAY


@pytest.mark.parametrize(
    ("objectives", "message"),
    [
        ({}, "objectives.buy: 0 of the 144 train impressions have it"),
        ({"like": {"column": "like", "window": "9d"}}, "like has no train impression whose window"),
        ({"like": {"column": "like", "after": "click"}}, "32 of 64 outcomes follow no click"),
    ],
)
def test_an_objective_that_cannot_be_learned_stops_the_run(tmp_path, objectives, message):
    config = shop(tmp_path, [], objectives)
    assert message in "".join(unfit(config, run(config).summary))


def test_mistakes_in_the_config_are_named(tmp_path):
    config = shop(tmp_path, [], {"like": {"column": "like"}})
    for change, message in [
        ({"objectives.click.after": "buy"}, "'buy' is not an objective above it"),
        ({"features.like": {"of": "context"}}, "features.like is the label/like, which would leak"),
        ({"gate.tolerances": {"bye": 0.1}}, "'bye' is not one of the further objectives"),
        ({"objectives": {"click": {"column": "click", "weight": 2}}}, "no use with one objective"),
    ]:
        with pytest.raises(ValidationError, match=message):
            config.changed(change)
    with pytest.raises(DataError, match=r"objectives\.like\.column: there is no column 'liked'"):
        run(config.changed({"objectives.like.column": "liked"}))


def pages(folder, **settings):
    rows = [
        (
            f"u{page % 7}",
            f"i{(page + slot) % 9}",
            moment(page),
            page % 2,
            slot,
            slot % 2,
            page * slot % 5,
        )
        for page in range(60)
        for slot in (1, 2, 3)
    ]
    header = ["user", "item", "time", "label", "place", "like", "size"]
    return configure(write_csv(folder / "log.csv", header, rows), **settings)


def test_a_position_among_the_features_is_refused(tmp_path):
    features = {name: {"of": "context"} for name in ("place", "size")}
    [leak] = run(pages(tmp_path, features=features)).summary.leaks
    assert "features.place is the item's position: it numbers the rows of 100%" in leak.message


def test_a_feature_that_gives_a_further_outcome_away_is_refused(tmp_path):
    rows = [
        (f"u{n % 50}", f"i{n % 31}", moment(n), n % 2, n % 7 == 0, 9 * (n % 7 == 0))
        for n in range(2000)
    ]
    log = write_csv(tmp_path / "log.csv", ["user", "item", "time", "click", "buy", "paid"], rows)
    objectives = {name: {"column": name} for name in ("click", "buy")}
    columns = {name: name for name in HEADER[:3]}
    config = configure(
        log, {"paid": {"of": "context", "type": "number"}}, objectives, columns=columns
    )
    assert "features.paid gives buy away" in run(config).summary.leaks[0].message
