"""Carrying a model over to new vocabularies and scalers."""

from dataclasses import replace

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

from pipeline.manifest import Manifest
from pipeline.trainer import warm_start
from pipeline.trainer.embeddings import INITIAL_ACCUMULATOR
from pipeline.trainer.export.saving import export_model
from pipeline.trainer.fit import new_learner
from pipeline.transform.values import FIRST_KNOWN, UNKNOWN
from serving.saved_model import LoadedModel
from tests.training.awkward_log import NOW, request


def next_day(data):
    """Every vocabulary reversed, with one new id at its head, and other scalers."""
    vocabularies = {n: np.r_[12345, keys[::-1]] for n, keys in data.encoding.vocabularies.items()}
    catalog = {
        name: tf.where(rows > UNKNOWN, len(vocabularies[name]) + 2 * FIRST_KNOWN - 1 - rows, rows)
        if name in vocabularies
        else rows
        for name, rows in data.catalog.items()
    }
    moved = replace(
        data, encoding=replace(data.encoding, vocabularies=vocabularies), catalog=catalog
    )
    return moved.with_scalers({name: np.float32([9, 4]) for name in data.encoding.scalers})


def test_old_ids_score_as_before_until_a_step_is_taken(trained, bench, tmp_path):
    live, data = trained("dsin"), next_day(bench.data)
    warm_start.save_state(live.fitted.state, bench.data.encoding, live.model.path)
    state, scalers = warm_start.load_state(live.model.path, data.encoding)
    learner = new_learner(live.config, data)
    learner.restore(state)
    warm = replace(live.fitted, state=learner.state())
    export_model(live.config, data.with_scalers(scalers), warm, tmp_path)

    given = request(["007", "i22", "i23", "unsold", "new"], [("i30", 10), ("商品", 9000)])
    with LoadedModel(tmp_path) as model:
        assert_allclose(
            model.run("serving_default", given)["score"], live.run(**given)["score"], atol=1e-6
        )
    old, new = live.fitted.state, warm.state
    assert_allclose(new["accumulator/item"][:FIRST_KNOWN:-1], old["accumulator/item"][FIRST_KNOWN:])
    assert_allclose(new["accumulator/item"][FIRST_KNOWN], INITIAL_ACCUMULATOR)
    assert_allclose(new["table/item"][FIRST_KNOWN], old["table/item"][UNKNOWN])
    assert_allclose(new["velocity/0"], old["velocity/0"])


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
