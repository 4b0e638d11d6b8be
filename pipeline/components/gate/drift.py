"""TFDV's comparison of this run's data with the data of the live model's run.

The statistics count impressions. StatisticsGen's count blocks, whose size would blur them.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import tensorflow_data_validation as tfdv
from tensorflow_metadata.proto.v0 import anomalies_pb2, schema_pb2, statistics_pb2

from pipeline.components.ingestion.summary import Summary
from pipeline.config.operations import Gate
from pipeline.records import TEST

_CLICKS = "clicks"
_NOISE = 4  # standard errors allowed on top of each threshold, for small test splits


class Drift(NamedTuple):
    anomalies: anomalies_pb2.Anomalies
    reasons: list[str]


def find_drift(gate: Gate, current: Summary, accepted: Summary) -> Drift:
    now, before = _shares(current), _shares(accepted)
    smaller = min(each.splits[TEST].impressions for each in (current, accepted))
    schema = schema_pb2.Schema()
    volume = schema.dataset_constraints.num_examples_drift_comparator
    volume.min_fraction_threshold = 1 / gate.max_volume_change
    volume.max_fraction_threshold = gate.max_volume_change
    for name, share in now.items():
        feature = schema.feature.add(name=name, type=schema_pb2.BYTES)
        if name == _CLICKS:
            allowed = gate.max_click_rate_change * before[name]
        elif share > before.get(name, 1):  # fewer unknown or empty values need no defence
            allowed = gate.max_share_change
        else:
            continue
        noise = _NOISE * math.sqrt(before[name] * (1 - before[name]) / smaller)
        feature.drift_comparator.infinity_norm.threshold = allowed + noise
    anomalies = tfdv.validate_statistics(
        _statistics(current, now), schema, previous_statistics=_statistics(accepted, before)
    )

    def reasons() -> Iterator[str]:
        if anomalies.HasField("dataset_anomaly_info"):
            yield f"Impressions went from {accepted.impressions:,} to {current.impressions:,}."
        for key in anomalies.anomaly_info.values():
            name = key.path.step[0]
            yield f"In the test split, {name} went from {before[name]:.1%} to {now[name]:.1%}."

    return Drift(anomalies, sorted(reasons()))


def _shares(summary: Summary) -> dict[str, float]:
    test = summary.splits[TEST]
    counts = {
        _CLICKS: test.clicks,
        "unknown users": test.new_users,
        "unknown items": test.new_items,
        "empty histories": test.empty_histories,
        **{f"empty values of {name}": count for name, count in test.empty_values.items()},
    }
    return {name: count / test.impressions for name, count in counts.items()}


def _statistics(
    summary: Summary, shares: dict[str, float]
) -> statistics_pb2.DatasetFeatureStatisticsList:
    """Each share as a feature whose values are yes and no."""
    statistics = statistics_pb2.DatasetFeatureStatisticsList()
    dataset = statistics.datasets.add(num_examples=summary.impressions)
    for name, share in shares.items():
        feature = dataset.features.add(type=statistics_pb2.FeatureNameStatistics.STRING)
        feature.path.step.append(name)
        common = feature.string_stats.common_stats
        common.num_non_missing, common.min_num_values, common.max_num_values = (
            summary.impressions,
            1,
            1,
        )
        for label, part in (("yes", share), ("no", 1 - share)):
            buckets = feature.string_stats.rank_histogram.buckets
            buckets.add(label=label, sample_count=part * summary.impressions)
    return statistics
