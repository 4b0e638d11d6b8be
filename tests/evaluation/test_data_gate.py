"""The data gate, on TFX's own statistics, from one day to the next. Nothing here trains."""

import shutil
from datetime import date

import polars as pl
import pytest

from pipeline.components.data_gate import find_changes
from pipeline.errors import DataError, GateRefusal
from pipeline.evaluation.data_gate.decision import decide
from pipeline.evaluation.data_gate.drift import count_drift
from pipeline.evaluation.data_gate.refused_days import days_to_hold_back
from pipeline.evaluation.data_gate.statistics import Statistics, read_periods
from pipeline.evaluation.results import Curves, Evaluation
from pipeline.ingestion.fingerprint import InputFiles
from pipeline.ingestion.summary import Summary
from pipeline.registry import versions
from pipeline.registry.start import Start
from pipeline.runners.local import prepared
from tests.ingestion.harness import DAY, HOUR, START, run
from tests.leaks.logs import configured, save, shown
from tests.report.made_up import training

day, label = (pl.col("time") - START) // DAY, pl.col("label")
every_other = pl.int_range(pl.len()) % 2
LOG = shown(True, rows=60_000, days=14).with_columns(
    price=(pl.col("time").hash() % 1000 / 250).exp(),
    page=pl.format("p{}", pl.col("time").hash(1) % 20),
    weekday=day % 7,
    hour=pl.col("time") % DAY // HOUR,
)
FEATURES = {name: {"of": "context"} for name in ("page", "weekday", "hour")}
FEATURES |= {"price": {"of": "context", "type": "number"}, "cost": {"of": "item", "type": "number"}}
COSTS = pl.DataFrame({"item": range(200)}).with_columns(cost=1 + pl.col("item") % 30)
DAILY = {"split": {"validation": "1d", "test": "1d"}}


def write(folder, log, items=COSTS, **sections):
    files = {"impressions": log, "items": items}
    return configured(folder, lambda *_: save(folder, DAILY, FEATURES, **files), True, **sections)


def on(number, column, value):
    return pl.when(day == number).then(value).otherwise(column).alias(column)


def summed_up(config):
    return run(config, refused_days=days_to_hold_back(config)).summary


def examined(config):
    with prepared(config, "ExampleValidator") as steps:
        outputs = {name: uri for step in steps.values() for name, uri in step.outputs.items()}
    return Summary.read(outputs["summary"]), outputs["statistics"], outputs["anomalies"]


@pytest.fixture(scope="module")
def accepted(tmp_path_factory):
    """A serving folder whose live version read the first nine days."""
    config = write(tmp_path_factory.mktemp("accepted"), LOG.filter(day < 9))
    data, statistics, _ = examined(config)
    folder, curves = config.serving_dir / "1", Curves(user_aucs=[], mean_scores=[], click_rates=[])
    evaluation = Evaluation(blessed=True, reason="", live_version=None, slices=[], curves=curves)
    release = versions.Release(
        pushed_at=1, fingerprint="", data_fingerprint="", data=data, evaluation=evaluation
    )
    (folder / "assets.extra").mkdir(parents=True)
    training().write(folder)
    (folder / versions.RELEASE_FILE).write_text(release.model_dump_json())
    (folder / versions.STATISTICS_FILE).write_bytes(read_periods(statistics).SerializeToString())
    return config


def changes(accepted, config):
    shutil.copytree(accepted.serving_dir, config.serving_dir)
    return [
        (each.day and each.day.day - 1, each.message)
        for each in find_changes(config, *examined(config))
    ]


def test_each_day_has_the_statistics_of_its_own_rows(accepted):
    kept = Statistics.FromString(versions.live_version(accepted).statistics)
    rows = LOG.filter(day < 9).with_columns(name=pl.from_epoch("time", "ms").dt.date().cast(str))
    assert [period.name for period in kept.datasets] == ["train", *rows["name"].unique().sort()]
    for period in kept.datasets[1:-1]:
        [label] = (each.num_stats for each in period.features if each.path.step == ["label"])
        own = rows.filter(name=period.name)["label"]
        assert period.num_examples == min(len(own), 1000)
        assert label.mean == pytest.approx(own.mean(), abs=0.04 if len(own) > 1000 else 1e-9)


def test_each_changed_column_is_named_with_its_day(accepted, tmp_path):
    """The log ends at noon, and days 9 and 13 are healthy."""
    log = LOG.filter(pl.col("time") < START + 13.5 * DAY).with_columns(
        on(10, "price", pl.col("price") * 100), on(11, "page", pl.col("page").str.to_uppercase())
    )
    log = log.with_columns(on(12, "price", pl.when(every_other == 0).then("price")))
    found = changes(accepted, write(tmp_path, log))
    expected = [
        (11, "page has changed: its commonest values are 'P"),
        (10, "price has changed: its median is 7"),
    ]
    expected.append((12, "of its values are empty, against at most 0%"))
    assert [number for number, _ in found] == [number for number, _ in expected]
    for (_, message), (_, words) in zip(found, expected, strict=True):
        assert words in message


def test_a_table_in_cents_and_a_lost_column_blame_no_single_day(accepted, tmp_path):
    log = LOG.filter(day < 10).with_columns(on(9, "page", None))
    found = changes(accepted, write(tmp_path, log, COSTS.with_columns(pl.col("cost") * 100)))
    of_no_day = [message for number, message in found if number is None]
    assert any(each.startswith("From 2026-01-02 to 2026-01-10, cost has") for each in of_no_day)
    assert "The test split has no value of page; training has 100%." in of_no_day


@pytest.mark.parametrize(
    ("log", "message"),
    [
        (LOG, None),
        (LOG.with_columns(on(11, "label", label * (pl.col("time") % 10 < 7))), "click rate is 1"),
        (LOG.with_columns(on(3, "label", label * every_other)), "click rate is"),
        (LOG.filter((day != 11) | (pl.col("hour") < 4)), "impressions, against 4,"),
    ],
    ids=["healthy", "three clicks in ten lost", "an old day rewritten", "mostly unwritten"],
)
def test_every_new_or_changed_day_is_counted(accepted, tmp_path, log, message):
    config, before = write(tmp_path, log), versions.live_version(accepted).release.data
    found = [each.message for each in count_drift(config.gate, summed_up(config), before)]
    assert len(found) == bool(message)
    assert all(each.startswith("On 2026-01-") and message in each for each in found)


def test_a_day_that_was_not_over_is_judged_again(tmp_path):
    log = LOG.with_columns(on(11, "label", label * (pl.col("time") % 10 < 7)))
    log = log.filter((day != 11) | (pl.col("hour") < 15))
    config = write(tmp_path, log.filter(day < 12))
    at_teatime, next_day = summed_up(config), summed_up(write(tmp_path, log.filter(day < 13)))
    assert [each.day for each in count_drift(config.gate, next_day, at_teatime)] == [
        date(2026, 1, 12)
    ]


def test_a_refused_day_is_left_out_until_it_is_mended_or_accepted(accepted, tmp_path):
    before = versions.live_version(accepted).release.data
    broken = LOG.with_columns(on(9, "label", label * (pl.col("time") % 10 == 0)))

    def gate(log, **sections):
        config = write(tmp_path, log, **sections)
        data = summed_up(config)
        decide(config, data, list(count_drift(config.gate, data, before)))
        return data

    for _ in range(2):
        with pytest.raises(GateRefusal, match=r"On 2026-01-10, the label's click rate is [12]\."):
            gate(broken.filter(day < 10))
    data = gate(broken.filter(day < 11))
    assert data.held_back == [date(2026, 1, 10)]
    assert data.day_at(data.splits["validation"].last_time) == date(2026, 1, 9)
    assert data.sources["impressions"].set_aside["day that the data gate refused"] > 4000
    excluded = {"data.exclude": [{"start": "2026-01-10", "end": "2026-01-11"}]}
    assert days_to_hold_back(write(tmp_path, broken).changed(excluded)) == {}
    assert gate(broken, gate={"accept_changes": True}).held_back == []
    with pytest.raises(GateRefusal):  # as no version has been pushed with it
        gate(broken)
    assert gate(broken, gate={"max_click_rate_change": 9}).held_back == []
    with pytest.raises(GateRefusal):
        gate(broken)
    assert gate(LOG).held_back == []


@pytest.mark.parametrize("strays", [[7 * DAY], [23 * HOUR], [2 * DAY, 9 * DAY, 9 * DAY + 5]])
def test_rows_from_the_future_are_set_aside(tmp_path, strays):
    future = LOG[: len(strays)].with_columns(time=START + 14 * DAY + pl.Series(strays))
    data = summed_up(write(tmp_path, pl.concat([LOG, future])))
    assert data.sources["impressions"].set_aside["time far outside the log's span"] == len(strays)
    assert data.splits["test"].first_time // DAY == START // DAY + 13


def test_a_run_reads_the_files_that_it_fingerprinted(tmp_path, monkeypatch):
    config = write(tmp_path, LOG[:3000]).changed({"data.impressions.path": f"{tmp_path}/imp*.csv"})
    start = Start.now(config)
    monkeypatch.setattr(Start, "now", lambda _: start)
    LOG[3000:4000].write_csv(tmp_path / "impressions-late.csv")
    with prepared(config, "ClickLogExampleGen") as steps:
        assert Summary.read(steps["ClickLogExampleGen"].outputs["summary"]).impressions == 3000

    start = start._replace(files=InputFiles.of(config))
    LOG[3000:5000].write_csv(tmp_path / "impressions-late.csv")
    refusal = pytest.raises(DataError, match=r"impressions-late\.csv changed while")
    with refusal, prepared(config, "ClickLogExampleGen"):
        pass
