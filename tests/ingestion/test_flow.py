"""Ingestion on Beam."""

import gzip
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import update_wrapper
from pathlib import Path

import apache_beam as beam
import pytest

from pipeline.errors import DataError
from pipeline.ingestion import flow, probe
from pipeline.ingestion.blocks.building import Output
from pipeline.ingestion.fingerprint import InputFiles
from pipeline.ingestion.flow import ingest
from pipeline.ingestion.intake import Intake
from pipeline.ingestion.reading import splitting
from pipeline.ingestion.runner_options import IN_PROCESS_RUNNER, beam_args
from pipeline.ingestion.scratch import Scratch, load
from tests.faults import InjectedFault, break_writes
from tests.ingestion.harness import (
    HEADER,
    START,
    configure,
    read_records,
    run,
    split_dirs,
    write_csv,
)

ROWS = [(f"u{n % 37}", f"i{n % 53}", START + n * 999, n % 3 % 2) for n in range(2000)]
KUAIRAND = Path(__file__).parents[3] / "shared/data/kuairand-pure"


def on_beam(config, folder, write=True):
    dirs = split_dirs(folder) if write else None
    plan, output = probe.make_plan(config), Output(str(folder), dirs)
    return ingest(plan, lambda: beam.Pipeline(argv=beam_args(config)), output)


@pytest.mark.slow
def test_workers_in_other_processes_write_what_the_plain_steps_do(tmp_path, monkeypatch):
    monkeypatch.setattr(probe, "_PARTITION_BYTES", 15_000)
    for part in range(2):
        write_csv(tmp_path / f"log{part}.csv", HEADER, ROWS[part::2])
    config = configure(str(tmp_path / "log*.csv"), split={"test": "2027-01-01"}).changed(
        {"beam.args": ["--direct_num_workers=2", "--direct_running_mode=multi_processing"]}
    )
    summary, expected = on_beam(config, tmp_path / "out"), run(config)
    assert (summary, read_records(tmp_path / "out")) == (expected.summary, expected.records)
    assert len(list(tmp_path.glob("out/train/data_tfrecord-*.gz"))) == 4
    assert len(list(tmp_path.glob("out/test/data_tfrecord-*.gz"))) == 1


@pytest.mark.parametrize(("workers", "parts"), [(1, 1), (2, 6)])
def test_several_workers_share_a_file(tmp_path, monkeypatch, workers, parts):
    """The component's config has no `beam` section, so the pipeline's options decide."""
    config = configure(write_csv(tmp_path / "log.csv", HEADER, ROWS))
    expected, spans, read = run(config), set(), Intake.read

    def watched(self, files):
        spans.add(files[0].layout.span)
        return read(self, files)

    monkeypatch.setattr(splitting, "_SPAN_BYTES", 9000)
    monkeypatch.setattr(Intake, "read", update_wrapper(watched, read))
    options = [*beam_args(config), f"--direct_num_workers={workers}"]
    output = Output(str(tmp_path / "out"), None)
    summary = ingest(probe.make_plan(config), lambda: beam.Pipeline(argv=options), output)
    assert (summary, len(spans)) == (expected.summary, parts)


def test_a_write_that_fails_and_is_retried_leaves_no_trace(tmp_path, monkeypatch):
    """The in-process runner retries nothing, so each stage is called again as Flink would."""
    monkeypatch.setattr(probe, "_PARTITION_BYTES", 30_000)
    config = configure(write_csv(tmp_path / "log.csv", HEADER, [*ROWS, ("u", "i", "never", 1)]))
    expected, failed = run(config), set()

    def retried(call):
        def attempts(*arguments):
            while True:
                with suppress(InjectedFault):
                    result = call(*arguments)
                    return list(result) if isinstance(result, Iterator) else result

        return attempts

    for name in ("_call", "_call_once", "_route"):
        monkeypatch.setattr(flow, name, retried(getattr(flow, name)))
    break_writes(
        monkeypatch.setattr, lambda place: place not in failed and not failed.add(place), 9
    )
    out, profiles = tmp_path / "out", Scratch(str(tmp_path / "profiles"))
    output = Output(str(out), split_dirs(out), profiles=profiles)
    summary = ingest(probe.make_plan(config), lambda: beam.Pipeline(argv=beam_args(config)), output)
    assert len(failed) > 10
    assert (summary, read_records(out)) == (expected.summary, expected.records)
    assert {each.name for each in out.iterdir()} == {
        *expected.records,
        "summary.json",
        "set_aside.csv",
    }
    assert load(profiles.published())["user"].n_unique() == 37


def test_damage_past_the_head_is_a_data_error_and_a_rerun_recovers(tmp_path):
    path = tmp_path / "log.csv"
    write_csv(path, HEADER, ROWS * 10)
    config, whole = configure(str(path)), gzip.compress(path.read_bytes())
    path.write_bytes(whole[:-20])
    probe.probe(config)
    with pytest.raises(DataError, match=r"^\S+log.csv is a truncated or damaged gzip file"):
        on_beam(config, tmp_path / "out", write=False)
    path.write_bytes(whole)
    assert on_beam(config, tmp_path / "out", write=False) == run(config).summary
    assert {file.name for file in (tmp_path / "out").iterdir()} == {"summary.json", "set_aside.csv"}


@pytest.mark.skipif(
    not KUAIRAND.exists(), reason="the KuaiRand-Pure log is not beside the checkout"
)
def test_a_real_log(tmp_path):
    columns = {"user": "user_id", "item": "video_id", "time": "time_ms", "label": "is_click"}
    summary = on_beam(configure(str(KUAIRAND / "log_*"), columns=columns), tmp_path, write=False)
    # Of 222,445 distinct rows, nine follow their user's row of the same item within a second.
    assert (summary.impressions, summary.splits["test"].impressions) == (222_436, 22_244)


def test_the_fingerprint_follows_content_alone(tmp_path):
    first, moved, edited = (
        InputFiles.of(
            configure(write_csv(tmp_path / name, HEADER, [("u", "a", START, label)]))
        ).fingerprint
        for name, label in (("a.csv", 0), ("b.csv", 0), ("a.csv", 1))
    )
    assert first == moved != edited


def test_a_named_runner_and_image_are_left_alone():
    config, own = configure("log.csv"), ["--runner", "FlinkRunner", "--sdk_container_image=mine"]
    assert f"--runner={IN_PROCESS_RUNNER}" in beam_args(config)
    assert beam_args(config.changed({"beam.args": own})) == own


def test_ingestion_imports_no_tensorflow():
    code = "import sys, pipeline.ingestion.flow; print('tensorflow' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
