"""Vector features, however a file spells them."""

import json

import numpy as np
import polars as pl
import pytest
import yaml
from numpy.testing import assert_array_equal

from pipeline.cli.init import init
from pipeline.errors import DataError
from pipeline.transform.values import unpack
from pipeline.vectors import unpack_vectors
from tests.ingestion.harness import HEADER, HOUR, START, configure, run, write_csv

VECTORS = [[0.5, -2.0, 0.001], None, [0.0, 1e10, -0.25]]
PICTURE = {"picture": {"of": "item", "type": "vector"}}
SPELLINGS = {
    "JSON": json.dumps,
    "spaces": lambda vector: " ".join(map(str, vector)),
    "bars": lambda vector: "|".join(map(str, vector)),
    "NumPy": lambda vector: str(np.array(vector)),
    "PostgreSQL": lambda vector: "{" + ",".join(map(str, vector)) + "}",
    "decimal commas": lambda vector: ";".join(map(str, vector)).replace(".", ","),
}


def write_items(folder, spelling, vectors=VECTORS):
    ids = [f"i{n}" for n in range(len(vectors))]
    if spelling in SPELLINGS:
        texts = ["NULL" if each is None else SPELLINGS[spelling](each) for each in vectors]
        return write_csv(folder / "items.csv", ["item", "picture"], zip(ids, texts, strict=True))
    if spelling == "Parquet arrays":  # of which pyarrow cannot read a null
        vectors = [each or [np.nan] * 3 for each in vectors]
    table, path = pl.DataFrame({"item": ids, "picture": vectors}), folder / "items"
    if spelling == "JSON Lines":
        table.write_ndjson(path)
    else:
        fixed = {"picture": pl.Array(pl.Float32, 3)} if spelling == "Parquet arrays" else {}
        table.cast(fixed).write_parquet(path)
    return str(path)


def write_log(folder):
    rows = [(f"u{n % 7}", f"i{n % 4}", START + n * HOUR, n % 3 == 0) for n in range(50)]
    return write_csv(folder / "log.csv", HEADER, rows)


FORMS = [*SPELLINGS, "JSON Lines", "Parquet", "Parquet arrays"]


@pytest.mark.parametrize("spelling", FORMS)
def test_each_spelling_gives_the_same_vectors(tmp_path, spelling):
    result = run(configure(write_log(tmp_path), PICTURE, items=write_items(tmp_path, spelling)))
    stored = [result.catalog("catalog/picture")[f"i{n}"] for n in range(4)]
    expected = np.array([VECTORS[0], [np.nan] * 3, VECTORS[2], [np.nan] * 3], np.float32)
    assert_array_equal(unpack_vectors(pl.Series(stored), 3), expected)
    assert_array_equal(unpack(stored, 3), np.nan_to_num(expected))
    assert result.summary.vector_sizes == {"picture": 3}


@pytest.mark.parametrize("spelling", FORMS)
def test_init_knows_a_vector(tmp_path, spelling):
    vectors = np.random.default_rng(0).normal(size=(40, 3)).round(4).tolist()
    items, file = write_items(tmp_path, spelling, vectors), tmp_path / "config.yaml"
    init(write_log(tmp_path), items=items, output=file)
    assert yaml.safe_load(file.read_text())["features"] == PICTURE


@pytest.mark.parametrize(
    ("vectors", "message"),
    [
        ([[1, 2], [1, 2, 3]], r"2 values in .*items.csv, row 2, and 3 values in .*, row 3"),
        ([None], "features.picture holds no vector"),
        ([[0.5] * 4097], "the limit is 4,096"),
        ([[1, 2], [1, "..."]], "picture is not a list of numbers"),
    ],
    ids=range(4),
)
def test_bad_vectors_are_named(tmp_path, vectors, message):
    config = configure(write_log(tmp_path), PICTURE, items=write_items(tmp_path, "bars", vectors))
    with pytest.raises(DataError, match=message):
        run(config)
