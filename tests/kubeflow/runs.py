"""A whole run with chosen Beam options, and all of it that must not depend on them."""

import json
import subprocess
import sys
from collections import Counter
from pathlib import Path

import psutil
import pytest

from tests.shops import write_config, write_log

# Cuts the small log into as many pieces as a large one, so that every worker gets some.
DINFLOW = """
from pipeline.cli.__main__ import main
from pipeline.ingestion import probe
from pipeline.runners.flink import cluster
probe._PARTITION_BYTES = 300_000
cluster._RETRIES = 100
main()
"""


def start(folder: Path, *options: str, beam_args=(), **popen) -> subprocess.Popen:
    write_log(folder)
    config = write_config(folder, beam={"args": list(beam_args)}, gate={"slices": ["category"]})
    command = [sys.executable, "-c", DINFLOW, "run", config, "--json", *options]
    return psutil.Popen(command, stdout=subprocess.PIPE, **popen)


def results(run: subprocess.Popen, folder: Path) -> dict:
    import tensorflow as tf

    outcome = json.loads(run.communicate()[0])
    artifacts = folder / "runs/pipelines/shop/artifacts"
    assert len(list(artifacts.glob("ClickLogExampleGen/examples/*/Split-test/*"))) > 2
    records = Counter(
        (file.parent.name, tf.train.Example.FromString(r).SerializeToString(deterministic=True))
        for file in artifacts.glob("ClickLogExampleGen/examples/*/Split-*/*")
        for r in tf.data.TFRecordDataset(str(file), "GZIP").as_numpy_iterator()
    )
    vocabularies = artifacts.glob("Transform/transform_graph/*/transform_fn/assets/*")
    return {
        "examples": records,
        "vocabularies": {file.name: file.read_bytes() for file in vocabularies},
        "test": outcome["test"],
    }


def assert_same(found: dict, expected: dict) -> None:
    for part in ("examples", "vocabularies"):
        assert expected[part]
        same = found[part] == expected[part]  # too large for pytest to explain
        assert same, f"the {part} differ"
    assert found["test"] == pytest.approx(expected["test"], abs=1e-6)
