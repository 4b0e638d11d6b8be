"""Labels from a table of outcomes."""

import tempfile
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.evaluation.data_gate.fitness import unfit
from tests.ingestion.harness import DAY, HEADER, START, configure, run, write_csv

MINUTE, COLUMNS = 60_000, HEADER[:3]
# Off the second, so that the times count as exact. Steps of ten minutes give ties and edges.
rows = st.tuples(
    st.sampled_from("uvw"),
    st.sampled_from("ab"),
    st.integers(0, 20).map(lambda step: START + 1 + step * 10 * MINUTE),
)
LAST = ("z", "z", START + 1 + 240 * MINUTE)


def joined(folder, shown, outcomes, header=COLUMNS, outcome_header=None, files=1, **data):
    for name, table, names in (("shown", shown, header), ("clicks", outcomes, outcome_header)):
        Path(folder, name).mkdir()
        for part in range(files):
            write_csv(Path(folder, name, f"{part}.csv"), names or header, table[part::files])
    objectives = {"click": {"events": f"{folder}/clicks", "window": "30m"}}
    columns = {name: name for name in header}
    return configure(f"{folder}/shown", None, objectives, columns=columns, page_gap=0, **data)


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.sets(rows, min_size=1, max_size=25), st.lists(rows, max_size=15), st.integers(1, 3))
def test_the_window_join_equals_a_plain_one(shown, outcomes, pieces):
    first_click = {}
    for user, item, time in sorted(outcomes):
        earlier = [row for row in shown if row[:2] == (user, item) and row[2] <= time]
        if earlier and time - max(earlier)[2] <= 30 * MINUTE:
            first_click.setdefault(max(earlier), time)
    with tempfile.TemporaryDirectory() as folder:
        config = joined(folder, [*sorted(shown), LAST], [*outcomes, LAST], files=pieces)
        result = run(config, partitions=pieces, chunk=100)
    assert result.impressions() == sorted((*row, int(row in first_click)) for row in shown)
    clicks = {(user, item, time) for (user, item, _), time in first_click.items()}
    for block in (b for split in ("train", "validation", "test") for b in result.records[split]):
        events = zip(block["event/item"], block["event/time"], strict=True)
        seen = {(*block["user"], *event) for event in events}
        assert seen == {c for c in clicks if c[0] == block["user"][0] and c[2] < block["time"][-1]}
    sources = result.summary.sources
    assert sources["impressions"].set_aside == {"window still open": 1}
    assert sources["outcomes"].rows_used == len(first_click) + 1


def test_an_id_finds_its_own_impression_whoever_clicked(tmp_path):
    shown = [("u", "a", START + 1 + n * MINUTE, n) for n in range(100)]
    late = [(START + 2 + 40 * MINUTE, 1), (START + 7, 2), (START + 2 + 99 * MINUTE, 99)]
    clicks = [*[(START + 2 + 20 * MINUTE, 3)] * 2, *late, (START + 9, "elsewhere")]
    config = joined(tmp_path, shown, clicks, [*COLUMNS, "impression"], ["time", "impression"])
    result = run(config, partitions=3)
    labels = [label for *_, label in result.impressions()]
    assert labels == [int(n in (2, 3)) for n in range(70)]
    assert result.summary.sources["outcomes"].set_aside == {
        "no impression within the window": 2,
        "repeat": 1,
    }
    assert result.summary.joins["outcomes"].delays == {1: 2, 1024: 1}


def test_an_outcome_with_no_time_is_known_when_the_window_closes(tmp_path):
    shown = [("u", f"i{n}", START + 1 + n * MINUTE, n) for n in range(100)]
    config = joined(tmp_path, shown, [(3,)], [*COLUMNS, "impression"], ["impression"])
    [block] = run(config).records["test"]
    assert (block["event/item"], block["event/time"]) == (["i3"], [START + 1 + 33 * MINUTE])


def test_an_outcome_stamped_with_the_second_finds_an_impression_of_that_second(tmp_path):
    shown = [("u", f"i{n}", START + 400 + n * MINUTE) for n in range(100)]
    result = run(joined(tmp_path, shown, [(u, i, t // 1000) for u, i, t in shown[1::2]]))
    assert result.impressions() == sorted((*shown[n], n % 2) for n in range(69))


def test_days_that_the_outcomes_do_not_cover_are_not_taken_for_skips(tmp_path):
    shown = [("u", f"i{n}", START + 1 + n * DAY // 10) for n in range(100)]
    result = run(joined(tmp_path, shown, shown[30:81:2]))
    assert result.impressions() == [(*shown[n], 1 - n % 2) for n in range(30, 80)]


def test_outcomes_in_another_time_zone_stop_the_run(tmp_path):
    shown = [(f"u{n % 9}", f"i{n}", START + 1 + n * MINUTE) for n in range(999)]
    config = joined(tmp_path, shown, [(u, i, t + 60 * MINUTE) for u, i, t in shown[::3]])
    assert "Only 0.0% of the outcomes" in "".join(unfit(config, run(config).summary))


KUAIRAND = Path(__file__).parents[3] / "shared/data/kuairand-pure"


@pytest.mark.slow
@pytest.mark.skipif(not KUAIRAND.exists(), reason="the real log is not beside the checkout")
@pytest.mark.parametrize("by_id", [True, False])
def test_a_real_log_in_two_tables_has_the_labels_of_the_joined_one(tmp_path, by_id):
    from pipeline import api
    from pipeline.cli.init import init

    log = pl.concat(map(pl.read_csv, sorted(KUAIRAND.glob("log_*"))))
    log = log.select(user="user_id", item="video_id", time="time_ms", label="is_click")
    log.write_csv(tmp_path / "joined.csv")
    tables = log.with_row_index("impression_id") if by_id else log
    (tmp_path / "tables").mkdir()
    tables.drop("label").write_csv(tmp_path / "tables/impressions.csv")
    clicks = tables.filter(label=1).drop("label")
    clicks.with_columns(pl.col("time") + 3000 * by_id).write_csv(tmp_path / "tables/clicks.csv")
    init(str(tmp_path / "tables"), output=tmp_path / "c.yaml")
    config = api.load_config(tmp_path / "c.yaml")

    found, whole = run(config).impressions(), run(configure(f"{tmp_path}/joined.csv")).impressions()
    closed = max(time for _, _, time, _ in found)
    assert found == [row for row in whole if row[2] <= closed]
    assert len(found) > 0.99 * len(whole)
    assert api.check(config).joins["outcomes"].by_id == by_id
    assert api.run(config).status == "pushed"
