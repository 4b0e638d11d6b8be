"""Carrying a model over to new vocabularies and scalers."""

import shutil
from dataclasses import replace

import pytest
from numpy.testing import assert_allclose

from pipeline.manifest import Manifest
from pipeline.trainer import warm_start
from pipeline.trainer.embeddings import INITIAL_ACCUMULATOR
from pipeline.trainer.export.saving import export_model
from pipeline.trainer.fit import new_learner
from pipeline.trainer.stream.training_data import TrainingData
from pipeline.transform.values import FIRST_KNOWN, UNKNOWN
from serving.saved_model import LoadedModel
from tests.training.awkward_log import NOW, request


def next_day(config, bench, folder):
    """The same graph with every vocabulary reordered, a new user first, and other scalers."""
    assets = shutil.copytree(bench.graph_dir, folder) / "transform_fn/assets"
    for file in assets.glob("*.keys"):
        keys = file.read_text().split()
        known = len(bench.data.encoder.vocabularies[file.stem])
        new = ["12345"] * (file.stem == "user")
        file.write_text("\n".join(new + keys[:known][::-1] + keys[known:]))
    (assets / "scalers.json").write_text('{"price": [9, 4], "depth": [9, 4]}')
    return TrainingData(config, str(folder), bench.examples_dir)


def test_old_ids_score_as_before_until_a_step_is_taken(trained, bench, tmp_path):
    live = trained("dsin")
    data, tmp_path = next_day(live.config, bench, tmp_path / "graph"), tmp_path / "model"
    (tmp_path.parent / "assets.extra").mkdir()
    warm_start.save_state(live.fitted.state, bench.data.encoder.vocabularies, tmp_path.parent)
    state = warm_start.load_state(tmp_path.parent, data.encoder.vocabularies)
    learner = new_learner(live.config, data)
    assert learner.fits(state)
    assert not new_learner(live.config.changed({"model.lstm_layers": 2}), data).fits(state)
    learner.restore(state)
    warm = replace(live.fitted, state=learner.state())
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


@pytest.mark.parametrize(
    ("change", "until", "reason"),
    [
        ({"training.learning_rate": 0.1, "data.split.test": "1d"}, NOW + 1, None),
        ({"data.exclude": [{"start": "2026-03-01", "end": "2026-03-02"}]}, NOW + 1, None),
        ({"data.exclude": [{"start": "2026-01-03", "end": "2026-01-04"}]}, NOW + 1, "now excluded"),
        ({"model.mlp": [8]}, NOW + 1, "the architecture has changed"),
        ({"features.tags.embedding": 16}, NOW + 1, "the architecture has changed"),
        ({}, NOW, "nothing newer"),
    ],
)
def test_when_it_starts_cold(config, change, until, reason):
    live = Manifest.model_construct(config=config, trained_until=NOW)
    found = warm_start.reason_to_start_cold(config.changed(change), live, until)
    assert found is None if reason is None else reason in found
