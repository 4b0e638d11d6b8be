"""TFDV's statistics of ingestion's sample. That is of a fixed size, so it needs no Beam."""

from typing import TypeAlias

import pyarrow as pa
import pyarrow.compute as pc
import tensorflow_data_validation as tfdv
from tensorflow_data_validation.statistics.stats_impl import generate_statistics_in_memory
from tensorflow_metadata.proto.v0 import statistics_pb2
from tfx_bsl.coders.example_coder import ExamplesToRecordBatchDecoder

from pipeline.evaluation.blocks import split_records
from pipeline.records import DAY_FIELD, DAYS, TRAIN
from pipeline.storage import read_file

Statistics: TypeAlias = statistics_pb2.DatasetFeatureStatisticsList
Period: TypeAlias = statistics_pb2.DatasetFeatureStatistics
STATISTICS_FILE = "FeatureStats.pb"
_WHOLE_SPLIT = "All Examples"  # the name that TFDV looks for
_OPTIONS = tfdv.StatsOptions(
    num_top_values=3, num_rank_histogram_buckets=100, num_histogram_buckets=20
)


def describe_split(sample_dir: str, split: str) -> Statistics:
    """The split of days has a period for each, oldest first."""
    records = ExamplesToRecordBatchDecoder().DecodeBatch(list(split_records(sample_dir, split)))
    if split != DAYS or not len(records):
        return Statistics(datasets=[_described(records, _WHOLE_SPLIT)])
    day = records[DAY_FIELD].flatten().cast(pa.string())
    names = sorted(day.unique().to_pylist())
    return Statistics(datasets=[_described(records.filter(pc.equal(day, n)), n) for n in names])


def _described(records: pa.RecordBatch, name: str) -> Period:
    period = Period(name=name, num_examples=len(records))
    if len(records):
        [found] = generate_statistics_in_memory(records, _OPTIONS).datasets
        period.features.extend(found.features)
    return period


def read_periods(statistics_dir: str) -> Statistics:
    """From StatisticsGen's output: the training split and each day, under those names."""
    files = (read_file(f"{statistics_dir}/Split-{s}", STATISTICS_FILE) for s in (TRAIN, DAYS))
    [train], days = (Statistics.FromString(file).datasets for file in files)
    train.name = TRAIN
    return Statistics(datasets=[train, *(day for day in days if day.num_examples)])
