"""Blocks against the slow reference."""

from collections import Counter
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pipeline.errors import DataError
from pipeline.ingestion.counts import count_values, histogram
from pipeline.ingestion.timing import precision, times_of_day, usual_span
from pipeline.records import BLOCK_SPLITS, FIELD_SEPARATOR, Clock
from tests.ingestion.harness import DAY, HEADER, HOUR, START, configure, run, write_csv
from tests.reference import visible_events

quick = settings(
    max_examples=40, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck)
)
users, items = st.sampled_from(["u", "v", "007"]), st.sampled_from(["a", "b", "c", "7", "NA"])
times = st.integers(0, 20).map(lambda n: START + 500 * n)
rows = st.tuples(users, items, times, st.integers(0, 1))
logs = st.lists(rows, min_size=8, max_size=50)
plain_logs = st.lists(rows, min_size=8, max_size=18, unique_by=lambda row: row[:3])
seconds = st.integers(0, 10).map(lambda n: START + 1000 * n)
behavior_logs = st.none() | st.lists(st.tuples(users, items, seconds), min_size=1, max_size=30)
cuts = st.tuples(
    st.sampled_from([0, 1, 1500]).map(lambda n: timedelta(0, 0, 0, n)), st.integers(1, 6)
)
blocks = st.tuples(st.integers(1, 8), st.integers(1, 8))


def make_config(folder, log, behaviors=None, **data):
    if behaviors:
        data["behaviors"] = write_csv(folder / "events.csv", HEADER[:3], behaviors)
    return configure(write_csv(folder / "log.csv", HEADER, log), **data)


def carried(block, fields=("item",)):
    contents = map(FIELD_SEPARATOR.join, zip(*(block[f"event/{f}"] for f in fields), strict=True))
    return list(zip(block["event/time"], contents, strict=True))


@quick
@given(plain_logs, behavior_logs, cuts, cuts, blocks, st.integers(1, 3))
def test_blocks_carry_exactly_the_visible_events(tmp_path, log, behaviors, cut, other, size, parts):
    config = make_config(
        tmp_path,
        log,
        behaviors,
        history_delay=cut[0],
        max_events=cut[1],
        split={"test": 0.3},
        page_gap=0,
    )
    try:
        result = run(config, parts, block=size, other_cuts=(other,))
    except DataError as error:  # dense random events can look like early clicks
        assert "history_delay" in str(error)  # noqa: PT017
        return
    assert result.impressions() == sorted(set(log))
    source = set(behaviors or (row[:3] for row in log if row[3]))
    clock = Clock(result.summary.clock_step, result.summary.clock_phase)
    for split in BLOCK_SPLITS:
        empty = 0
        for block in result.records[split]:
            (user,), served = block["user"], [cut, other] if split == "test" else [cut]
            events = [(time, item) for who, item, time in source if who == user]
            needed = {
                event
                for time in block["time"]
                for each in served
                for event in visible_events(events, time, clock, *each)
            }
            assert carried(block) == visible_events(list(needed), 2**42, Clock(), timedelta(), 99)
            assert block["time"] == sorted(block["time"])
            assert len(block["time"]) <= size[0]
            assert len(needed) <= size[1] + sum(most for _, most in served)
            empty += sum(not visible_events(events, t, clock, *cut) for t in block["time"])
        assert result.summary.splits[split].empty_histories == empty
    learned = result.impressions("train", "validation")
    met = {row[:2] for row in learned}
    for user in {user for user, _ in met}:
        shown = [time for who, _, time, _ in learned if who == user]
        events = [(time, item) for who, item, time in source if who == user]
        reached = visible_events(events, max(shown), clock, cut[0], 99)
        too_old = max(0, len(visible_events(events, min(shown), clock, cut[0], 99)) - cut[1])
        met |= {(user, item) for _, item in reached[too_old:]}
    counts = Counter(item for _, item in met)
    everything = {row[1] for row in [*log, *(behaviors or [])]}
    assert result.catalog("catalog_users") == {item: counts[item] for item in everything}


@settings(quick, max_examples=15)
@given(logs, st.randoms(), st.sampled_from([0, 2]), st.sampled_from(["drop", "keep"]))
def test_order_files_chunks_and_partitions_leave_no_trace(
    tmp_path, log, random, negatives, repeats
):
    rows = [(*row, random.choice("xy")) for row in log]
    header, features = [*HEADER, "tab"], {"tab": {"of": "context"}}
    data = {"negatives": negatives, "repeats": repeats, "event_kinds": True}
    whole = run(configure(write_csv(tmp_path / "whole.csv", header, rows), features, **data))
    random.shuffle(rows)
    for part in range(2):
        write_csv(tmp_path / f"part{part}.csv", header, rows[part::2])
    parts = run(configure(str(tmp_path / "part*.csv"), features, **data), partitions=3, chunk=300)
    parts.summary.sources["impressions"].files = 1
    assert parts == whole
    assert whole.summary.impressions + whole.summary.skipped_rows == len(log)
    assert whole.summary.skipped_rows == 0 or repeats == "drop"


@settings(quick, max_examples=10)
@given(logs, logs)
def test_later_rows_change_no_earlier_block(tmp_path, log, later):
    log = [*log, ("w", "a", START, 0), ("w", "b", START, 1)]  # so that it has both labels
    split = {"validation": "2026-01-02", "test": "2026-01-03"}
    before = run(make_config(tmp_path, log, split=split))
    later = [(user, item, time + DAY, label) for user, item, time, label in later]
    after = run(make_config(tmp_path, log + later, split=split))
    for block in (*after.records["train"], *before.records["train"]):
        del block["by_request"]  # which only evaluation reads
        del block["user_requests"]  # and only the vocabulary, which validation's users join
    assert after.records["train"] == before.records["train"]


def test_event_kinds_make_every_impression_an_event(tmp_path):
    log = [("u", "a", START, 0), ("u", "b", START + HOUR, 1), ("u", "c", START + DAY, 0)]
    (block,) = run(make_config(tmp_path, log, event_kinds=True)).records["test"]
    assert (block["event/item"], block["event/kind"]) == (["a", "b"], ["skip", "click"])


def test_a_click_in_seconds_does_not_precede_its_impression_in_milliseconds(tmp_path):
    log = [("u", f"i{n}", START + 7000 * n + 400, 1) for n in range(20)]
    result = run(make_config(tmp_path, log, [(u, i, t // 1000) for u, i, t, _ in log]))
    (block,) = result.records["test"]
    assert (block["clock_step"], block["item"][-1], block["event/item"][-1]) == (
        [1000],
        "i19",
        "i18",
    )


@pytest.mark.parametrize("first_day", ["2026-02-01", "2026-02-20", "2026-03-07"])
def test_a_day_stamp_under_daylight_saving_never_shows_that_days_events(tmp_path, first_day):
    """New York's clocks change on 8 March: late, midway or early in these 38 days."""
    start = datetime.fromisoformat(first_day).replace(tzinfo=ZoneInfo("America/New_York"))
    log, events = [], []
    for day in range(38):
        midnight = start + timedelta(days=day)
        for minutes in (1, 75, 700, 1439):
            shown = midnight + timedelta(minutes=minutes)
            log.append(("u", f"shown{day}", int(shown.timestamp()) * 1000 + 7, 1))
        events.append(("u", str(day), int(midnight.timestamp()) * 1000))
    result = run(make_config(tmp_path, log, events), block=(1, 1024))
    blocks = [block for split in BLOCK_SPLITS for block in result.records[split]]
    lags = [int(b["item"][0][5:]) - int(b["event/item"][-1]) for b in blocks if b["event/item"]]
    assert min(lags) == 1
    assert lags.count(1) >= 3 * 37  # only a day's first hour may lack the day before


@pytest.mark.parametrize(
    ("offsets", "clock"),
    [
        ([n * 1001 for n in range(50)], Clock()),
        ([n * 1000 for n in range(50)] + [1, 2], Clock(1000)),
        ([n * 60_000 for n in range(50)], Clock(60_000)),
        ([n * HOUR + HOUR // 2 for n in range(50)], Clock(HOUR, HOUR // 2)),
        ([n * DAY + 16 * HOUR for n in range(50)] + [5], Clock(DAY, 16 * HOUR)),
        ([n * DAY + (4 + n // 25) * HOUR for n in range(50)], Clock(DAY, 4 * HOUR, HOUR)),
        ([n * DAY + (4 + (n > 1)) * HOUR for n in range(50)], Clock(DAY, 4 * HOUR, HOUR)),
    ],
)
def test_precision(offsets, clock):
    assert precision(histogram(count_values(times_of_day(pl.Series(offsets) + START)))) == clock


def test_the_span_crosses_gaps_no_longer_than_itself():
    days = [0, *range(1000, 1100), 1190, 1500]
    assert usual_span(pl.DataFrame({"key": days, "count": 1})) == (1000 * DAY, 1191 * DAY)


@pytest.mark.parametrize("with_item", [True, False])
def test_early_clicks_are_refused_with_a_delay_that_works(tmp_path, with_item):
    log = [(f"u{n % 9}", f"i{n}", START + 601_000 * n, n % 2) for n in range(80)]
    clicks = [(user, item, time - 1000 - time % 3000) for user, item, time, y in log if y]
    events = {
        "path": write_csv(
            tmp_path / "e.csv", ["user", "item" if with_item else "shelf", "time"], clicks
        )
    }
    config = configure(
        write_csv(tmp_path / "log.csv", HEADER, log),
        {"shelf": {"of": "item"}},
        behaviors=events if with_item else events | {"columns": {"item": None}},
        items=write_csv(tmp_path / "items.csv", ["item", "shelf"], [(r[1], r[1]) for r in log]),
    )
    with pytest.raises(DataError, match=r"100% of clicks, and 0% .* data.history_delay to 5s"):
        run(config)
    (block, *_) = run(config.changed({"data.history_delay": "5s"})).records["test"]
    assert block["event/item" if with_item else "event/shelf"]


def test_sessions_and_gaps_are_counted(tmp_path):
    log = [("u", s, START + s * 1000, 1) for s in (0, 1, 1801, 3602)] + [("v", "a", START, 1)]
    summary = run(make_config(tmp_path, log)).summary
    assert (summary.session_lengths, summary.event_gaps) == ({1: 2, 3: 1}, {1: 1, 10: 2})


def test_negatives_are_uniform_over_items_seen_by_then(tmp_path):
    log = [("first", item, START) for item in "abcde"] + [("late", "z", START + 999)]
    log += [(f"u{n}", item, START + 1 + n) for n in range(300) for item in "bd"]
    path = write_csv(tmp_path / "log.csv", HEADER[:3], log)
    config = configure(path, columns={name: name for name in HEADER[:3]}, negatives=2)
    result = run(config)
    drawn = Counter(i for user, i, _, y in result.impressions() if not y and user != "late")
    assert sorted(drawn) == ["a", "c", "e"]
    assert drawn.total() == 1200
    assert min(drawn.values()) > 350
    assert result.summary.impressions == result.summary.clicks == len(log)
    assert run(config.changed({"seed": 2})).impressions() != result.impressions()
