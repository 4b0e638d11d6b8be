"""Runs TFMA over scored impressions, and reads its results back."""

import math
from typing import Any

import apache_beam as beam
import tensorflow_model_analysis as tfma

from pipeline.evaluation import ranking_metrics
from pipeline.evaluation.ranking_metrics import CHANGE, ERROR
from pipeline.evaluation.results import (
    BASELINE,
    CANDIDATE,
    ITEM_RATE,
    LIVE,
    MEAN_RATE,
    OBJECTIVE,
    OVERALL,
    PAIRED,
    Baseline,
    Change,
    Curves,
    Metrics,
    Slice,
)

_STAGE = "ScoreByUser"


def analyse(
    pipeline: beam.Pipeline, extraction: beam.PTransform, models: list[str], output_dir: str
) -> tuple[list[Slice], Curves]:
    """Leaves TFMA's metrics in `output_dir`, for `tfma.load_eval_result`."""
    metric = tfma.MetricConfig(class_name="RankingMetrics", module=ranking_metrics.__name__)
    eval_config = tfma.EvalConfig(
        model_specs=[tfma.ModelSpec(name=name, prediction_key=name) for name in models],
        metrics_specs=[tfma.MetricsSpec(metrics=[metric], model_names=models)],
    )
    evaluator = tfma.evaluators.MetricsPlotsAndValidationsEvaluator(eval_config, run_after=_STAGE)
    with pipeline:
        evaluation = pipeline | _STAGE >> extraction | evaluator.stage_name >> evaluator.ptransform
        # There are no plots or attributions, and each of Beam's sinks is slow to set up.
        metrics = {tfma.METRICS_KEY: evaluation[tfma.METRICS_KEY]}
        metrics | tfma.WriteResults(tfma.default_writers(output_dir, eval_config=eval_config))

    slices = {}
    for stored in tfma.load_metrics(output_dir):
        values: dict[str, dict[str, Any]] = {name: {} for name in models}
        for entry in stored.metric_keys_and_values:
            values[entry.key.model_name][entry.key.name] = _plain(entry.value)
        keys = [(k.column, k.bytes_value.decode()) for k in stored.slice_key.single_slice_keys]
        slices[keys[0] if keys else OVERALL] = values
    ordered = [_slice(key, values) for key, values in sorted(slices.items())]
    return ordered, Curves(**slices[OVERALL][CANDIDATE])


def _plain(value: Any) -> float | list[float] | None:
    if value.HasField("array_value"):
        return [*value.array_value.float64_values, *value.array_value.int64_values]
    return None if math.isnan(value.double_value.value) else value.double_value.value


def _slice(key: tuple[str, str], values: dict[str, dict[str, Any]]) -> Slice:
    live = values.get(LIVE)
    return Slice(
        name=key[0],
        value=key[1],
        candidate=Metrics(**values[CANDIDATE]),
        live=Metrics(**live) if live else None,
        changes=_changes(live) if live else {},
        baselines={
            name: Baseline(**values[name], changes=_changes(values[name]))
            for name in (ITEM_RATE, MEAN_RATE, BASELINE)
            if values.get(name) and (key == OVERALL or key[0] == OBJECTIVE)
        },
    )


def _changes(values: dict[str, Any]) -> dict[str, Change]:
    pairs = {name: (values[name + CHANGE], values[name + CHANGE + ERROR]) for name in PAIRED}
    return {n: Change(value=v, error=e) for n, (v, e) in pairs.items() if None not in (v, e)}
