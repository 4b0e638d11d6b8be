"""Ingestion as a Beam pipeline: from the input files to blocks, a catalogue and a summary."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import apache_beam as beam
from apache_beam.io.filesystems import FileSystems
from apache_beam.pvalue import AsSingleton, TaggedOutput

from pipeline.errors import DataError
from pipeline.ingestion import stages
from pipeline.ingestion.blocks.building import Output
from pipeline.ingestion.conclusion import conclude
from pipeline.ingestion.probe import Plan
from pipeline.ingestion.reading.files import create, open_bytes
from pipeline.ingestion.summary import SUMMARY_FILE, Summary
from pipeline.ingestion.tally import Tally, merge

_REFUSAL_FILE = "refusal.txt"
_MERGE_EVERY = 16


def ingest(plan: Plan, make_pipeline: Callable[[], beam.Pipeline], output: Output) -> Summary:
    """Reads the data and writes its records; with no `output.split_dirs`, only sums it up."""
    refusal, summary = (
        FileSystems.join(output.summary_dir, n) for n in (_REFUSAL_FILE, SUMMARY_FILE)
    )
    folders = [*(output.split_dirs or {}).values(), *output.sample_dirs.values()]
    stale = [refusal, summary, *(FileSystems.join(each, "data_tfrecord-*") for each in folders)]
    FileSystems.delete([f.path for match in FileSystems.match(stale) for f in match.metadata_list])
    with make_pipeline() as pipeline:
        _wire(pipeline, plan, output)
    if FileSystems.exists(refusal):
        with open_bytes(refusal) as file:
            raise DataError(file.read().decode())
    with open_bytes(summary) as file:
        return Summary.model_validate_json(file.read())


def _wire(pipeline: beam.Pipeline, plan: Plan, output: Output) -> None:
    files = pipeline | "Files" >> beam.Create(plan.files)
    once = pipeline | "Once" >> beam.Impulse()

    def single(name: str, step: Callable[..., Any], *arguments: Any) -> AsSingleton:
        return AsSingleton(once | name >> beam.Map(_call_once, step, *arguments))

    pieces, read = _with_tally(files, "Read", stages.read_file, plan)
    survey = single("Survey", stages.survey_logs, read, plan)
    keyed = beam.GroupByKey().with_input_types(tuple[int, tuple[str, bytes]])
    rows, tidied = _with_tally(
        pieces | "ByUser" >> keyed, "Tidy", stages.tidy_partition, survey, plan
    )
    habits = single("Habits", stages.learn_habits, tidied, plan)
    partitions, settled = _with_tally(rows, "Settle", stages.settle_partition, habits, survey, plan)
    ranges = single("Ranges", stages.find_ranges, settled, survey, plan)
    times = _merged("Times", partitions | "Times" >> beam.Map(_call, stages.count_times, ranges))
    so_far = single("Overview", stages.take_overview, times, read, tidied, settled, survey, plan)
    written = partitions | "Write" >> beam.Map(_call, stages.write_partition, so_far, plan, output)
    single("Conclude", _finish, _merged("Write", written), so_far, plan, output)


def _with_tally(
    inputs: beam.PCollection, name: str, step: Callable[..., Iterable[Any]], *arguments: Any
) -> tuple[beam.PCollection, AsSingleton]:
    """A step's results, and its tallies merged into one."""
    outputs = inputs | name >> beam.FlatMap(_route, step, *arguments).with_outputs(
        "tallies", main="results"
    )
    return outputs.results, _merged(name, outputs.tallies)


def _merged(name: str, tallies: beam.PCollection) -> AsSingleton:
    return tallies | f"Merge{name}" >> beam.CombineGlobally(_Merge()).as_singleton_view()


def _call_once(_: bytes, step: Callable[..., Any], *arguments: Any) -> Any:
    return step(*arguments)


def _call(element: Any, step: Callable[..., Any], *arguments: Any) -> Any:
    """Keeps Beam from deriving coders from the steps' annotations."""
    return step(element, *arguments)


def _route(element: Any, step: Callable[..., Iterable[Any]], *arguments: Any) -> Iterator[Any]:
    for result in step(element, *arguments):
        yield TaggedOutput("tallies", result) if isinstance(result, Tally) else result


def _finish(written: Tally, so_far: stages.SoFar, plan: Plan, output: Output) -> None:
    try:
        summary = conclude(merge([so_far.tally, written]), so_far.overview, plan, output)
        name, text = SUMMARY_FILE, summary.model_dump_json(indent=2)
    except DataError as error:
        name, text = _REFUSAL_FILE, str(error)
    with create(FileSystems.join(output.summary_dir, name)) as file:
        file.write(text.encode())


class _Merge(beam.CombineFn):
    """Merges tallies several at a time, since each merge regroups their frames."""

    def create_accumulator(self) -> list[Tally]:
        return []

    def add_input(self, tallies: list[Tally], tally: Tally) -> list[Tally]:
        tallies = [*tallies, tally]
        return self.compact(tallies) if len(tallies) >= _MERGE_EVERY else tallies

    def merge_accumulators(self, accumulators: Iterable[list[Tally]]) -> list[Tally]:
        merged: list[Tally] = []
        for tallies in accumulators:
            for tally in tallies:
                merged = self.add_input(merged, tally)
        return merged

    def compact(self, tallies: list[Tally]) -> list[Tally]:
        return [merge(tallies)]

    def extract_output(self, tallies: list[Tally]) -> Tally:
        return merge(tallies)
