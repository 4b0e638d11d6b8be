import math
from datetime import datetime

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.ingestion import splits
from tests.ingestion.harness import DAY, HEADER, HOUR, START, configure, run, write_csv


def histogram(times):
    return times.alias("key").value_counts().sort("key")


def boundaries(times, **data):
    data, times = configure("log.csv", **data).data, pl.Series(times)
    ranges = splits.uncertain_ranges(histogram(splits.buckets(times)), times.max(), data)
    return splits.find_boundaries(histogram(splits.refined(times, ranges)), times.max(), data)


periods = st.sampled_from([None, 0.05, 0.3, 0.6, "1h", "150m", "2026-01-01T05:30"])


@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, 100), min_size=1, max_size=60), periods, periods, periods)
def test_two_histograms_give_the_exact_splits(steps, train, validation, test):
    times = sorted(START + step * 400_001 for step in steps)
    found = boundaries(times, split={"train": train, "validation": validation, "test": test})
    end = times[-1] + 1
    for name, period in (
        ("test", test or 0.1),
        ("validation", validation or 0.1),
        ("train", train),
    ):
        earlier = [time for time in times if time < end]
        if isinstance(period, float):
            count = math.ceil(round(period * len(times), 6))
            end = earlier[-count] if count <= len(earlier) else 0
        elif period in ("1h", "150m"):
            end -= {"1h": HOUR, "150m": 150 * 60_000}[period]
        else:
            end = min(end, START + 11 * HOUR // 2) if period else 0
        assert [t for t in times if t >= getattr(found, name)] == [t for t in times if t >= end]


def test_the_cap_binds_only_the_default_share():
    times = pl.int_range(START, START + 6_000_000, eager=True)
    found = boundaries(times, split={"validation": 0.2})
    assert (found.test - START, found.validation - START) == (5_500_000, 4_300_000)


@pytest.mark.parametrize(
    ("zone", "last", "test", "validation"),
    [
        ("Asia/Shanghai", "2026-01-09T23:10+08", "2026-01-09T00:00+08", "2026-01-08T00:00+08"),
        ("Europe/Paris", "2026-03-29T23:10+02", "2026-03-29T00:00+01", "2026-03-28T00:00+01"),
        ("UTC", "2026-01-09T11:59:59.999Z", "2026-01-08T12:00Z", "2026-01-07T12:00Z"),
    ],
)
def test_days_align_to_midnight_when_the_log_ends_near_it(zone, last, test, validation):
    last, test, validation = (
        round(datetime.fromisoformat(text).timestamp() * 1000) for text in (last, test, validation)
    )
    found = boundaries([START, last], time_zone=zone, split={"validation": "1d", "test": "1d"})
    assert (found.test, found.validation) == (test, validation)


def test_a_window_skips_excluded_days_and_keeps_earlier_clicks_as_events(tmp_path):
    log = [("u", f"day{day}", START + day * DAY + 23 * HOUR, 1) for day in range(6)]
    result = run(
        configure(
            write_csv(tmp_path / "log.csv", HEADER, log),
            split={"train": "2d", "validation": "1d", "test": "1d"},
            exclude=[{"start": "2026-01-05", "end": "2026-01-06"}],
        )
    )
    shown = [result.records[split][0]["item"] for split in ("train", "validation", "test")]
    assert shown == [["day1", "day2"], ["day3"], ["day5"]]
    assert result.records["test"][0]["event/item"] == ["day0", "day1", "day2", "day3"]
    reasons = result.summary.sources["impressions"].set_aside
    assert reasons == {"before the training window": 1, "excluded period": 1}
