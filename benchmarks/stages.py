"""Preparing data and evaluating, against the usual ways to do them in TFX."""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import apache_beam as beam
import numpy as np
import polars as pl
import pyarrow as pa
import tensorflow_model_analysis as tfma
from apache_beam.options.pipeline_options import PipelineOptions

from benchmarks.harness import Setup, bench_for, print_table, untrained
from benchmarks.logs import HISTORY, write_reference_log
from benchmarks.peers.timing import BATCH
from benchmarks.plain_tfx import run_plain_tfx, write_ready_records
from pipeline.config import Config, load_config
from pipeline.evaluation.analysis import analyse
from pipeline.evaluation.blocks import split_records
from pipeline.evaluation.extraction import Contest, ScoreByUser
from pipeline.evaluation.requests import Caller
from pipeline.evaluation.results import CANDIDATE
from pipeline.evaluation.scoring import score_split
from pipeline.ingestion.runner_options import beam_args
from pipeline.ingestion.scratch import Scratch
from pipeline.ingestion.summary import Summary
from pipeline.ingestion.writing import as_lists
from pipeline.interest import Reach
from pipeline.manifest import Manifest
from pipeline.records import BLOCK_SPLITS, DAYS, TEST
from pipeline.runners.local import prepared
from pipeline.trainer.export.saving import export_model
from pipeline.trainer.stream.examples import Examples
from pipeline.trainer.stream.schedule import Schedule
from pipeline.trainer.stream.training_data import TrainingData
from serving.saved_model import LoadedModel


def _seconds(work: Callable[..., object], *arguments: object) -> float:
    started = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - started


def preparation(setup: Setup) -> None:
    """On the real logs, or else on a generated million. Neither side's imports are timed."""
    logs = list(map(load_config, setup.logs))
    logs = logs or [write_reference_log(setup.folder / "1000000-40", 1_000_000)]
    settings = {"model.kind": "din", "data.max_events": HISTORY, "training.batch_size": BATCH}
    rows = (_preparation_row(setup, log.changed(settings)) for log in logs)
    header = ["Log", "Impressions", "Plain TFX", "dinflow", "Ratio"]
    print_table("To the first training batch, s", header, rows)


def _preparation_row(setup: Setup, config: Config) -> list[str]:
    with tempfile.TemporaryDirectory(dir=setup.folder) as scratch:
        config, started = config.changed({"workdir": scratch}), time.perf_counter()
        with prepared(config, "Transform") as steps:
            outputs = steps["ClickLogExampleGen"].outputs
            graph_dir = steps["Transform"].outputs["transform_graph"]
            data = TrainingData(config, graph_dir, outputs["examples"])
            batches = next(Schedule(config, data.train, BATCH, devices=1).epoch())
            next(iter(Examples(config, Reach(HISTORY)).of(batches)))
            ours = time.perf_counter() - started
        records, impressions = Path(scratch, "ready"), Summary.read(outputs["summary"]).impressions
        write_ready_records(outputs["examples"], records, config.history_features[1])
        sampled = sum(
            1 for split in (*BLOCK_SPLITS, DAYS) for _ in split_records(outputs["sample"], split)
        )
        theirs = _seconds(
            run_plain_tfx, config, records, Path(scratch, "plain"), sampled / impressions
        )
    parts = ", ".join(f"{n} {s.seconds:.1f}" for n, s in steps.items() if s.seconds > 0.5)
    return [
        config.name,
        f"{impressions:,}",
        f"{theirs:.0f}",
        f"{ours:.1f} ({parts})",
        f"{theirs / ours:.1f}x",
    ]


def evaluation(setup: Setup) -> None:
    """dinflow's time includes loading the model and scoring; plain TFMA is handed the scores."""
    rows = []
    for users in (3000, 30_000):
        # The test split holds a sixth of 40 impressions for each user.
        config = write_reference_log(setup.folder / f"{users * 40}-40", users * 40)
        config = config.changed({"data.split.test": 1 / 6})
        bench = bench_for(config)
        fitted = untrained(config, bench.data)
        with tempfile.TemporaryDirectory() as scratch:
            export_model(config, bench.data, fitted, Path(scratch, "model"))
            record = Manifest.model_construct(config=config)
            contest = Contest(
                config, bench.examples_dir, {CANDIDATE: (f"{scratch}/model", record)}, {}
            )
            scoring = ScoreByUser(contest, Scratch(str(setup.folder)))
            ours = _seconds(analyse, _pipeline(config), scoring, contest.names, f"{scratch}/ours")
            row = [f"{users:,}", f"{len(bench.test):,}", f"{ours:.1f}", "", ""]
            if not rows:
                with LoadedModel(f"{scratch}/model") as model:
                    scored = score_split(Caller(model, config, config), bench.examples_dir, TEST)
                theirs = _seconds(_slice_for_each_user, config, scored, f"{scratch}/theirs")
                row[3:] = f"{theirs:.0f}", f"{theirs / ours:.0f}x"
        rows.append(row)
    header = ["Users", "Impressions", "dinflow", "A slice for each user", "Ratio"]
    print_table("GAUC, s", header, rows)


def _pipeline(config: Config) -> beam.Pipeline:
    return beam.Pipeline(options=PipelineOptions(beam_args(config)))


def _slice_for_each_user(config: Config, scored: pl.DataFrame, folder: str) -> None:
    eval_config = tfma.EvalConfig(
        model_specs=[tfma.ModelSpec(label_key="label", prediction_key="score")],
        metrics_specs=tfma.metrics.specs_from_metrics([tfma.metrics.AUC()]),
        slicing_specs=[tfma.SlicingSpec(feature_keys=["user"])],
    )
    table = scored.select("user", pl.col("label").cast(pl.Float32), "score")
    batches = [
        pa.RecordBatch.from_pydict({c.name: as_lists(c, np.arange(len(c) + 1)) for c in part})
        for part in table.iter_slices(1000)
    ]
    with _pipeline(config) as pipeline:
        analysis = tfma.ExtractEvaluateAndWriteResults(eval_config=eval_config, output_path=folder)
        _ = pipeline | beam.Create(batches) | analysis
