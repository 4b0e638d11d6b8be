"""Logged-out rows, and the roles that are no input."""

import pytest

from pipeline.errors import DataError
from tests.ingestion.harness import HEADER, START, configure, run, write_csv


def configured(tmp_path, rows, *roles, **data):
    log = write_csv(tmp_path / "log.csv", [*HEADER, *roles], rows)
    return configure(log, columns={name: name for name in [*HEADER, *roles]}, **data)


def blocks(config):
    records = run(config).records
    return [block for split in ("train", "validation", "test") for block in records[split]]


@pytest.mark.parametrize("nobody", ["", "NA", "null"])
def test_strangers_never_share_a_history(tmp_path, nobody):
    rows = [(nobody if n % 3 else "7", f"i{n}", START + 9000 * n, 1, n % 2 * 7) for n in range(60)]
    alone = blocks(configured(tmp_path, [row[:4] for row in rows]))
    assert {block["user"][0] for block in alone if block["event/item"]} == {"7"}
    assert sum(len(block["item"]) for block in alone) == 60

    for block in blocks(configured(tmp_path, rows, "visitor")):
        [owner] = {
            rows[int(item[1:])][0] == "7" or rows[int(item[1:])][4] for item in block["item"]
        }
        own = {i for user, i, _, _, visitor in rows if (user == "7" or visitor) is owner}
        assert set() < set(block["event/item"]) <= own
        assert (block["user_requests"] == [0]) == (owner is not True)


def test_strangers_hide_no_habit_and_their_click_rows_are_no_impressions(tmp_path):
    shown = [(n % 2 * f"u{n % 19}", f"i{n}", START + 99_000 * n, 0) for n in range(1200)]
    clicks = [(user, item, time + 30_000, 1) for user, item, time, _ in shown[::3]]
    summary = run(configured(tmp_path, shown + clicks)).summary
    assert (summary.impressions, summary.clicks) == (600, 200)
    assert summary.sources["impressions"].set_aside["no user to join clicks by"] == 800


def test_a_placeholder_can_be_named_or_be_a_user(tmp_path):
    rows = [(user, f"i{n}", START + 9000 * n, 1) for n, user in enumerate(["0", "NA"] * 5)]
    assert run(configured(tmp_path, rows, anonymous=["0"])).summary.users == 6


def test_a_rare_label_takes_its_histories_from_another_column(tmp_path):
    rows = [("u", f"i{n}", START + 9000 * n, int(n == 5), int(n % 4 == 0)) for n in range(10)]
    last = blocks(configured(tmp_path, rows, "history"))[-1]
    assert (last["item"], last["event/item"]) == (["i9"], ["i0", "i4", "i5", "i8"])


def test_a_weight_must_be_above_zero(tmp_path):
    rows = [("u", f"i{n}", START + 9000 * n, 1, n % 2) for n in range(10)]
    with pytest.raises(DataError, match="weight is not above 0"):
        run(configured(tmp_path, rows, "weight"))


def test_a_log_that_is_its_own_behaviour_log_by_another_clock_is_tested_for_early_clicks(tmp_path):
    rows = [(f"u{n % 9}", f"i{n}", START + 99_000 * n, int(n % 3 == 0)) for n in range(900)]
    rows = [(*row, row[2] + (-5000 if row[3] else 5000)) for row in rows]
    log = write_csv(tmp_path / "log.csv", [*HEADER, "stamp"], rows)
    with pytest.raises(DataError, match="before their own impressions"):
        run(configure(log, behaviors={"path": log, "columns": {"time": "stamp"}}))
