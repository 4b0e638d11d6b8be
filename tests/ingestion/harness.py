"""Runs the steps of ingestion without Beam, and reads the records back."""

import csv
import gzip
import struct
import tempfile
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from tfx_bsl.coders.example_coder import ExamplesToRecordBatchDecoder

from pipeline.config import Config
from pipeline.ingestion.blocks.building import BlockCounts, Output
from pipeline.ingestion.blocks.cutting import BlockSize
from pipeline.ingestion.conclusion import conclude
from pipeline.ingestion.counts import summed
from pipeline.ingestion.intake import ReadCounts
from pipeline.ingestion.labelling import LabelCounts
from pipeline.ingestion.probe import make_plan
from pipeline.ingestion.scratch import Scratch
from pipeline.ingestion.stages import SettleCounts, Stages, TidyCounts
from pipeline.ingestion.summary import Summary
from pipeline.records import BLOCK_SPLITS, CATALOG, own_splits

START = 1_767_225_600_000  # 2026-01-01T00:00Z
HOUR, DAY = 3_600_000, 86_400_000
HEADER = ["user", "item", "time", "label"]


@dataclass(eq=False)
class Result:
    summary: Summary
    files: dict[str, list[bytes]]  # by split

    @cached_property
    def records(self):
        """Decoding takes longer than ingestion, and many tests want only the summary."""
        return _records_in(self.files)

    def __eq__(self, other):
        return (self.summary, self.records) == (other.summary, other.records)

    def impressions(self, *splits):
        return sorted(
            (block["user"][0], item, time + later, label)
            for split in splits or BLOCK_SPLITS
            for block in self.records[split]
            for item, time, later, label in zip(
                block["item"], block["time"], block["shown_after"], block["label"], strict=True
            )
        )

    def catalog(self, field):
        pages = self.records[CATALOG]
        return {i: v for p in pages for i, v in zip(p["catalog_item"], p[field], strict=True)}


def write_csv(path, header, rows, **dialect):
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file, **dialect).writerows([header, *rows] if header else rows)
    return str(path)


def configure(log, features=None, objectives=None, **data):
    data = {"impressions": log, "columns": {name: name for name in HEADER}} | data
    sections = {"features": features or {}, "objectives": objectives or {}}
    return Config.model_validate({"name": "test", "data": data} | sections)


def split_dirs(folder, *more):
    return {split: f"{folder}/{split}" for split in (*BLOCK_SPLITS, CATALOG, *more)}


def run(
    config, partitions=1, chunk=2**20, block=(512, 1024), other_cuts=(), summary_dir=None, **settled
):
    plan = replace(make_plan(config, **settled), partitions=partitions)
    with tempfile.TemporaryDirectory() as folder:
        folders = split_dirs(folder, *own_splits(config))
        output = Output(str(summary_dir or folder), folders, other_cuts, BlockSize(*block))
        stages = Stages(plan, output, Scratch(f"{folder}/scratch"))
        pieces, read = _drain(ReadCounts, (stages.intake.read(each, chunk) for each in plan.groups))
        extent = stages.intake.find_extent(read)
        labelled = []
        for key in plan.joins:
            steps = (stages.label(group, extent, key) for group in _by_key(pieces))
            pieces, counts = _drain(LabelCounts, steps)
            labelled.append(counts)
        parts, tidied = _drain(
            TidyCounts, (stages.tidy(group, extent) for group in _by_key(pieces))
        )
        habits = stages.learn_habits(tidied)
        parts, settled = _drain(SettleCounts, (stages.settle(p, habits, extent) for p in parts))
        ranges = stages.find_ranges(settled, extent)
        times = summed(list, (stages.count_times(part, ranges) for part in parts))
        whole = stages.take_whole_log(times, read, settled, habits, extent)
        written = summed(BlockCounts, (stages.write(part, whole) for part in parts))
        summary = conclude(stages, whole, read, tidied, settled, written, *labelled)
        return Result(summary, _read_files(folders))


def _by_key(pieces):
    groups = {}
    for number, piece in pieces:
        groups.setdefault(number, []).append(piece)
    return groups.items()


def _drain(counts, steps):
    results = [result for step in steps for result in step]
    total = summed(counts, (result for result in results if isinstance(result, counts)))
    return [result for result in results if not isinstance(result, counts)], total


def read_records(folder):
    return _records_in(_read_files(split_dirs(folder)))


def _read_files(folders):
    return {
        split: [file.read_bytes() for file in Path(folder).iterdir()]
        for split, folder in folders.items()
    }


def _records_in(files):
    return {
        split: sorted(
            (record for file in own for record in _decoded(file)),
            key=lambda record: (record.get("user"), record.get("time"), record.get("item")),
        )
        for split, own in files.items()
    }


def _decoded(file):
    data, position, examples = gzip.decompress(file), 0, []
    while position < len(data):
        (length,) = struct.unpack_from("<Q", data, position)
        examples.append(data[position + 12 : position + 12 + length])
        position += length + 16
    rows = ExamplesToRecordBatchDecoder().DecodeBatch(examples).to_pylist() if examples else []
    return [{name: list(map(_plain, row[name])) for name in sorted(row)} for row in rows]


def _plain(value):
    """Text for bytes, and None for NaN, so that records compare."""
    return value.decode() if isinstance(value, bytes) else None if value != value else value
