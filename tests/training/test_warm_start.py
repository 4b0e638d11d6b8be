"""Carrying a model over to new vocabularies and scalers."""

import json
import shutil
from dataclasses import replace

import polars as pl
import pytest
from numpy.testing import assert_allclose

from pipeline.config import Config
from pipeline.definition import build_pipeline
from pipeline.evaluation.blocks import read_split
from pipeline.fingerprints import model_fingerprint
from pipeline.records import MINUTE, TRAIN, VALIDATION
from pipeline.registry.start import Start
from pipeline.runners.comparison import Bench
from pipeline.runners.local import prepared
from pipeline.simulator import DAY, START
from pipeline.trainer import warm_start
from pipeline.trainer.embeddings import INITIAL_ACCUMULATOR
from pipeline.trainer.export.saving import export_model
from pipeline.trainer.fit import new_learner
from pipeline.trainer.learned import Learned
from pipeline.trainer.run import save_training
from pipeline.trainer.stream.training_data import TrainingData
from pipeline.trainer.warm_start import reason_to_start_cold
from pipeline.transform.values import FIRST_KNOWN, UNKNOWN
from serving.saved_model import LoadedModel
from tests.training.awkward_log import request

minute = pl.col("minute")


def next_day(config, bench, folder):
    """The same graph with vocabularies reordered, a new user first, and other scalers."""
    assets = shutil.copytree(bench.graph_dir, folder) / "transform_fn/assets"
    for file in set(assets.glob("*.keys")) - {assets / "kind.keys"}:
        keys = file.read_text().split()
        known = len(bench.data.encoder.vocabularies[file.stem])
        new = ["12345"] * (file.stem == "user")
        file.write_text("\n".join(new + keys[:known][::-1] + keys[known:]))
    (assets / "scalers.json").write_text('{"price": [9, 4], "depth": [9, 4]}')
    return TrainingData(config, str(folder), bench.examples_dir)


def test_old_ids_score_as_before_until_a_step_is_taken(trained, bench, tmp_path):
    live = trained("dsin")
    data, tmp_path = next_day(live.config, bench, tmp_path / "graph"), tmp_path / "model"
    vocabularies = (bench.data.encoder.vocabularies, data.encoder.vocabularies)
    state = warm_start.in_new_order(live.fitted.state, *vocabularies)
    learner = new_learner(live.config, data)
    assert learner.fits(state)
    assert not new_learner(live.config.changed({"model.lstm_layers": 2}), data).fits(state)
    learner.restore(state)
    warm = replace(live.fitted, state=learner.state(), item_records=data.item_records[VALIDATION])
    export_model(live.config, data, warm, tmp_path)

    given = request(["007", "i22", "i23", "unsold", "new"], [("i30", 10), ("商品", 9000)])
    with LoadedModel(tmp_path) as model:
        assert_allclose(
            model.run("serving_default", given)["score"], live.run(**given)["score"], atol=1e-6
        )
    old, new = live.fitted.state, warm.state
    assert_allclose(new["accumulator/user"][:FIRST_KNOWN:-1], old["accumulator/user"][FIRST_KNOWN:])
    assert_allclose(new["accumulator/user"][FIRST_KNOWN], INITIAL_ACCUMULATOR)
    assert_allclose(new["table/user"][FIRST_KNOWN], old["table/user"][UNKNOWN])
    name = "velocity/label.head/kernel#1"
    assert_allclose(new[name], old[name])


@pytest.fixture(scope="module")
def live(config, bench):
    """What a model learned the day before."""
    today = warm_start.Origin.of(config, bench.data)
    until = today.learned.until - DAY
    minutes = today.learned.minutes["label"].filter(minute <= until // MINUTE)
    return today, today._replace(
        learned=today.learned._replace(until=until, minutes={"label": minutes})
    )


def excluding(day):
    return {"data.exclude": [{"start": f"2026-{day}T00:00", "end": f"2026-{day}T09:00"}]}


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"training.learning_rate": 0.1, "data.split.test": "1d"}, None),
        (excluding("03-01"), None),
        (excluding("01-03"), "now excluded"),
        ({"model.mlp": [8]}, "the architecture has changed"),
        ({"features.tags.embedding": 16}, "the architecture has changed"),
    ],
)
def test_which_settings_start_cold(live, change, reason):
    today, yesterday = live
    found = reason_to_start_cold(today._replace(config=today.config.changed(change)), yesterday)
    assert found is None if reason is None else reason in found


def test_the_order_of_history_features_reaches_the_trainer_and_counts(live):
    today, yesterday = live
    features = today.config.model_dump(mode="json")["features"]
    config = today.config.changed({"features": dict(reversed(features.items()))})
    assert "architecture" in reason_to_start_cold(today._replace(config=config), yesterday)
    assert model_fingerprint(config, "") != model_fingerprint(today.config, "")
    [trainer] = [
        c for c in build_pipeline(config, Start.now(config)).components if c.id == "Trainer"
    ]
    received = json.loads(trainer.exec_properties["custom_config"])["config"]
    assert Config.model_validate_json(received).history_features == ["item", "tags", "category"]


def test_with_no_new_rows_only_the_same_recipe_keeps_the_weights(live):
    today, yesterday = live
    assert reason_to_start_cold(today, today) is None
    assert not len(today.learned.news_since(today.learned)["label"])
    for changed in (
        today._replace(config=today.config.changed({"seed": 2})),
        today._replace(code="other"),
        today._replace(learned=today.learned._replace(events_seen=5)),
    ):
        assert "no impression is new" in reason_to_start_cold(changed, today)
    assert "rows of the validation split" in reason_to_start_cold(yesterday, today)
    kinds = today.vocabularies | {"kind": today.vocabularies["kind"][::-1]}
    assert "kinds of event" in reason_to_start_cold(today._replace(vocabularies=kinds), yesterday)


def test_late_rows_are_learned_unless_they_are_everywhere(live):
    today, yesterday = (each.learned for each in live)
    newer = set(today.minutes["label"]["minute"]) - set(yesterday.minutes["label"]["minute"])
    for every, reason in ((50, None), (1, "late rows have come for much of what")):
        is_late = minute % every == 0
        fewer = yesterday.minutes["label"].with_columns(pl.col("impressions", "digest") - is_late)
        found = today.reason_to_start_cold(yesterday._replace(minutes={"label": fewer}))
        assert found is None if reason is None else reason in found
        news = today.news_since(yesterday._replace(minutes={"label": fewer}))
        assert set(news["label"]) == newer | set(fewer.filter(is_late)["minute"])


def test_it_starts_cold_once_a_quarter_of_the_rows_have_only_been_learned_warm(live, bench):
    today, yesterday = (each.learned for each in live)
    times = read_split(bench.examples_dir, TRAIN)["time"]
    recent, old = (yesterday._replace(cold_until=int(times.quantile(q))) for q in (0.76, 0.74))
    assert today.reason_to_start_cold(recent) is None
    assert "newer than the last cold start" in today.reason_to_start_cold(old)


def test_a_warm_start_hands_on_when_the_last_cold_one_was(trained, bench, live, tmp_path):
    model = trained("din")
    today, yesterday = (each._replace(config=model.config, code="same") for each in live)
    yesterday = yesterday._replace(
        learned=yesterday.learned._replace(cold_until=yesterday.learned.until)
    )
    save_training(tmp_path, warm_start.Start(yesterday), model.fitted, {})
    learner = new_learner(model.config, bench.data)
    start = warm_start.resume(today, learner, str(tmp_path))
    assert (start.told[:4], start.origin.learned.cold_until) == ("warm", yesterday.learned.until)
    assert start.minutes["label"].min() > yesterday.learned.until // MINUTE
    assert_allclose(learner.state()["table/item"], model.fitted.checkpoint["table/item"])


def test_a_rolling_window_changes_nothing_and_a_removed_day_does(live):
    today, yesterday = (each.learned for each in live)
    second_day = minute.is_between((START + DAY) // MINUTE, (START + 2 * DAY) // MINUTE)
    rolled = today.minutes["label"][500:].with_columns(pl.col("digest") + (minute == minute.min()))
    assert today._replace(minutes={"label": rolled}).reason_to_start_cold(yesterday) is None
    gapped = today._replace(minutes={"label": today.minutes["label"].filter(~second_day)})
    assert "corrected or removed" in gapped.reason_to_start_cold(yesterday)


def test_each_corrected_value_is_noticed(config, live, log, tmp_path):
    """Three rows change, each in one column, and so do the categories of half of the items."""
    row, rows = pl.int_range(pl.len()), [1000, 2000, 3000]
    log.with_columns(
        clicked=pl.when(row == rows[0]).then(1 - pl.col("clicked")).otherwise("clicked"),
        page=pl.when(row == rows[1]).then(pl.lit("other")).otherwise("page"),
        depth=pl.col("depth") + 0.5 * (row == rows[2]),
    ).write_parquet(tmp_path / "log.parquet")
    category = pl.when(row % 2 == 0).then(pl.lit("moved")).otherwise("category")
    pl.read_csv(config.data.items.path).with_columns(category=category).write_csv(
        tmp_path / "items.csv"
    )
    paths = {
        "data.impressions.path": "log.parquet",
        "data.items.path": "items.csv",
        "workdir": "runs",
    }
    config = config.changed({key: str(tmp_path / name) for key, name in paths.items()})
    with prepared(config, "Transform") as steps:
        after, before = Learned.of(config, Bench(config, steps).data), live[0].learned
    changed = after.minutes["label"].filter(
        after.minutes["label"]["digest"] != before.minutes["label"]["digest"]
    )
    assert changed["minute"].to_list() == (log["timestamp"][rows] // MINUTE).to_list()
    assert "corrected or removed" in after.reason_to_start_cold(before)
    assert "categories of many items" in after._replace(
        minutes=before.minutes
    ).reason_to_start_cold(before)
