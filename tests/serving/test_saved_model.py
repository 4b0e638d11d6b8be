import shutil

import numpy as np
import pytest
import tensorflow as tf

from serving.errors import BadRequest
from serving.saved_model import LoadedModel
from serving.versions import WARMUP_FILE, version_paths
from tests.serving.stand_in import plain_inputs, write_warmup


def test_runs_beside_eager_tensorflow(plain_model):
    with LoadedModel(plain_model) as model:
        assert set(model.signatures) == {"serving_default", "with_item_features", "explain"}
        score = model.run("serving_default", plain_inputs())["score"]
        assert (tf.constant(2) * 3).numpy() == 6
        np.testing.assert_allclose(score, [[0.01, 0.12]], atol=1e-6)
        np.testing.assert_array_equal(model.warm_up()[0]["score"], score)


def test_op_types_look_inside_functions(plain_model):
    with LoadedModel(plain_model) as model:
        assert {"StringLength", "Assert", "VarHandleOp"} <= model.op_types()


def test_wrong_names_are_refused(plain_model):
    with LoadedModel(plain_model) as model:
        with pytest.raises(ValueError, match="no signature 'other'"):
            model.run("other", plain_inputs())
        with pytest.raises(ValueError, match=r"but got .*'extra'"):
            model.run("serving_default", plain_inputs(extra=np.array([1])))


@pytest.mark.parametrize(
    ("requests", "error", "message"),
    [
        ([plain_inputs(history_length=np.array([2]))], tf.errors.OpError, "past the end"),
        ([plain_inputs(time=np.array([1], np.int32))], BadRequest, "int64 but int32"),
        ([plain_inputs()] * 1001, ValueError, "more than 1000"),
    ],
)
def test_a_warm_up_that_a_server_would_refuse(plain_model, tmp_path, requests, error, message):
    path = shutil.copytree(plain_model, tmp_path / "1")
    write_warmup(path, requests)
    with LoadedModel(path) as model, pytest.raises(error, match=message):
        model.warm_up()


def test_a_warm_up_file_may_be_absent_but_not_cut_short(plain_model, tmp_path):
    path = shutil.copytree(plain_model, tmp_path / "1")
    with LoadedModel(path) as model:
        (path / WARMUP_FILE).write_bytes((path / WARMUP_FILE).read_bytes()[:-9])
        with pytest.raises(tf.errors.DataLossError):
            model.warm_up()
        (path / WARMUP_FILE).unlink()
        assert model.warm_up() == []


def test_versions_are_the_children_named_by_an_int64(tmp_path):
    for name in ["10", "9", "007", "11.partial", "rolled-back-12", "1_3", "²", str(2**63)]:
        (tmp_path / name).mkdir()
    assert list(version_paths(tmp_path)) == [7, 9, 10]
    assert version_paths(tmp_path / "absent") == {}
