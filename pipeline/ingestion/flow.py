"""Ingestion as a Beam pipeline: from the input files to blocks, a catalogue and a summary."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

import apache_beam as beam
from apache_beam.io.filesystems import FileSystems
from apache_beam.options.pipeline_options import DirectOptions, StandardOptions
from apache_beam.pvalue import AsSingleton, TaggedOutput

from pipeline.errors import DataError
from pipeline.ingestion.blocks.building import BlockCounts, Output
from pipeline.ingestion.conclusion import conclude
from pipeline.ingestion.counts import add, summed
from pipeline.ingestion.intake import ReadCounts
from pipeline.ingestion.labelling import LabelCounts
from pipeline.ingestion.probe import ReadingPlan
from pipeline.ingestion.reading.files import create, delete_matching, open_bytes
from pipeline.ingestion.reading.splitting import split_large
from pipeline.ingestion.runner_options import IN_PROCESS_RUNNER
from pipeline.ingestion.scratch import Scratch
from pipeline.ingestion.stages import SettleCounts, Stages, TidyCounts
from pipeline.ingestion.summary import SUMMARY_FILE, Summary
from pipeline.ingestion.writing import draft_prefix

_REFUSAL_FILE = "refusal.txt"


def ingest(
    plan: ReadingPlan, make_pipeline: Callable[[], beam.Pipeline], output: Output
) -> Summary:
    """Reads the data and writes its records; with no `output.split_dirs`, only sums it up."""
    refusal, summary = (
        FileSystems.join(output.summary_dir, n) for n in (_REFUSAL_FILE, SUMMARY_FILE)
    )
    folders = [*(output.split_dirs or {}).values(), *output.sample_dirs.values()]
    delete_matching([refusal, summary, *(FileSystems.join(f, "data_tfrecord-*") for f in folders)])
    scratch = Scratch(output.summary_dir)
    try:
        with make_pipeline() as pipeline:
            # Beam pickles the stages many times, so they go without the list of files.
            files = pipeline | "Files" >> beam.Create(plan.groups)
            if not _has_one_worker(pipeline):
                files = files | beam.FlatMap(_split) | "Spread" >> beam.Reshuffle()
            _wire(files, Stages(replace(plan, groups=[]), output, scratch))
    finally:
        scratch.clear()
        delete_matching([f"{draft_prefix(folder)}*" for folder in folders])
    if FileSystems.exists(refusal):
        with open_bytes(refusal) as file:
            raise DataError(file.read().decode())
    with open_bytes(summary) as file:
        return Summary.model_validate_json(file.read())


def _wire(files: beam.PCollection, stages: Stages) -> None:
    impulse = files.pipeline | "Once" >> beam.Impulse()

    def once(stage: Callable[..., Any], *arguments: Any) -> AsSingleton:
        return AsSingleton(impulse | stage.__name__ >> beam.Map(_call_once, stage, *arguments))

    pieces, read = _counting(files, ReadCounts, stages.intake.read)
    extent = once(stages.intake.find_extent, read)
    labelled = []
    for key in stages.plan.joins:
        groups = pieces | f"Gather({key})" >> _grouped()
        pieces, counts = _counting(groups, LabelCounts, stages.label, extent, key, name=key)
        labelled.append(counts)
    rows, tidied = _counting(pieces | "ByUser" >> _grouped(), TidyCounts, stages.tidy, extent)
    habits = once(stages.learn_habits, tidied)
    partitions, settled = _counting(rows, SettleCounts, stages.settle, habits, extent)
    ranges = once(stages.find_ranges, settled, extent)
    times = _summed(partitions | "count_times" >> beam.Map(_call, stages.count_times, ranges), list)
    whole = once(stages.take_whole_log, times, read, settled, habits, extent)
    written = _summed(partitions | "write" >> beam.Map(_call, stages.write, whole), BlockCounts)
    once(_finish, stages, whole, read, tidied, settled, written, *labelled)


def _has_one_worker(pipeline: beam.Pipeline) -> bool:
    in_process = pipeline.options.view_as(StandardOptions).runner == IN_PROCESS_RUNNER
    return in_process and pipeline.options.view_as(DirectOptions).direct_num_workers == 1


def _split(files: Any) -> Iterator[Any]:
    return split_large(files)


def _grouped() -> beam.PTransform:
    return beam.GroupByKey().with_input_types(tuple[int, Any])


def _counting(
    inputs: beam.PCollection,
    counts: type,
    stage: Callable[..., Iterable[Any]],
    *arguments: Any,
    name: str = "",
) -> tuple[beam.PCollection, AsSingleton]:
    """A stage's results, and the sum of the `counts` that it gives beside them."""
    routed = beam.FlatMap(_route, counts, stage, *arguments).with_outputs("counts", main="results")
    outputs = inputs | f"{stage.__name__}({name})" >> routed
    return outputs.results, _summed(outputs.counts, counts, name)


def _summed(parts: beam.PCollection, kind: type, name: str = "") -> AsSingleton:
    total = beam.CombineGlobally(_Sum(kind)).as_singleton_view()
    return parts | f"Sum{kind.__name__}({name})" >> total


def _call_once(_: bytes, stage: Callable[..., Any], *arguments: Any) -> Any:
    return stage(*arguments)


def _call(element: Any, stage: Callable[..., Any], *arguments: Any) -> Any:
    """Keeps Beam from deriving coders from the stages' annotations."""
    return stage(element, *arguments)


def _route(
    element: Any, counts: type, stage: Callable[..., Iterable[Any]], *arguments: Any
) -> Iterator[Any]:
    for result in stage(element, *arguments):
        yield TaggedOutput("counts", result) if isinstance(result, counts) else result


def _finish(stages: Stages, *findings: Any) -> None:
    try:
        name, text = SUMMARY_FILE, conclude(stages, *findings).model_dump_json(indent=2)
    except DataError as error:
        name, text = _REFUSAL_FILE, str(error)
    with create(FileSystems.join(stages.output.summary_dir, name)) as file:
        file.write(text.encode())


class _Sum(beam.CombineFn):
    def __init__(self, kind: type) -> None:
        self.kind = kind

    def create_accumulator(self) -> Any:
        return self.kind()

    def add_input(self, total: Any, part: Any) -> Any:
        return add(total, part)

    def merge_accumulators(self, totals: Iterable[Any]) -> Any:
        return summed(self.kind, totals)

    def extract_output(self, total: Any) -> Any:
        return total
