"""Ingestion, statistics, Transform and the Evaluator give the same on every Beam runner."""

import json
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import polars as pl
import pytest

from tests.shops import write_config, write_log

PROCESSES = ["--direct_num_workers=2", "--direct_running_mode=multi_processing"]
# With no master, Beam's job server starts a Flink cluster inside its own JVM.
FLINK = ["--runner=FlinkRunner", "--flink_version=1.20", "--parallelism=2"]
FLINK += ["--environment_type=LOOPBACK"]
if jar := os.environ.get("FLINK_JOB_SERVER_JAR"):
    FLINK.append(f"--flink_job_server_jar={jar}")
# Cuts the small log into as many pieces as a large one, so that both workers get some.
DINFLOW = """
from pipeline.cli.__main__ import main
from pipeline.ingestion import probe
probe._PARTITION_BYTES = 300_000
main()
"""


def run(folder: Path, beam_args: list[str]) -> dict:
    import tensorflow as tf

    write_log(folder)
    log = pl.read_csv(folder / "impressions.csv")
    for number, part in enumerate(log.iter_slices(len(log) // 4 + 1)):
        part.write_csv(folder / f"part-{number}.csv")
    config = write_config(folder, beam={"args": beam_args}, gate={"slices": ["category"]})
    config.write_text(config.read_text().replace("impressions.csv", "part-*.csv"))
    command = [sys.executable, "-c", DINFLOW, "run", config, "--json"]
    outcome = json.loads(subprocess.check_output(command))
    artifacts = folder / "runs/pipelines/shop/artifacts"
    assert len(list(artifacts.glob("ClickLogExampleGen/examples/*/Split-test/*"))) > 2

    def records(pattern: str) -> Counter:
        return Counter(
            (file.parent.name, tf.train.Example.FromString(r).SerializeToString(deterministic=True))
            for file in artifacts.glob(f"{pattern}/*/Split-*/*.gz")
            for r in tf.data.TFRecordDataset(str(file), "GZIP").as_numpy_iterator()
        )

    vocabularies = artifacts.glob("Transform/transform_graph/*/transform_fn/assets/*")
    return {
        "examples": records("ClickLogExampleGen/examples"),
        "vocabularies": {file.name: file.read_bytes() for file in vocabularies},
        "test": outcome["test"],
    }


@pytest.mark.parametrize(
    "beam_args",
    [
        pytest.param(PROCESSES, id="processes", marks=pytest.mark.processes),
        pytest.param(FLINK, id="flink", marks=pytest.mark.flink),
    ],
)
def test_same_results_as_in_process(tmp_path, beam_args):
    found, expected = run(tmp_path / "distributed", beam_args), run(tmp_path / "local", [])
    for part in ("examples", "vocabularies"):
        assert expected[part]
        same = found[part] == expected[part]  # too large for pytest to explain
        assert same, f"the {part} differ"
    assert found["test"] == pytest.approx(expected["test"], abs=1e-6)
