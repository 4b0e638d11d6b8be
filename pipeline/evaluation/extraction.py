"""From test blocks to TFMA extracts: score with every model, and slice."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import apache_beam as beam
import numpy as np
import polars as pl
import tensorflow_model_analysis as tfma
from tensorflow_model_analysis.slicer import slicer_lib

from pipeline.config import Config
from pipeline.evaluation import slicing
from pipeline.evaluation.baselines import BaselineCalibration, item_click_rates
from pipeline.evaluation.blocks import Blocks, read_blocks, read_catalog, split_files
from pipeline.evaluation.new_items import level_answers
from pipeline.evaluation.ranking_metrics import SUMS_KEY, Sums
from pipeline.evaluation.requests import Caller
from pipeline.evaluation.results import (
    BASELINE,
    CANDIDATE,
    ITEM_RATE,
    LIVE,
    OVERALL,
    UNSEEN,
)
from pipeline.evaluation.scoring import questions_of, scored
from pipeline.frames import pack, unpack
from pipeline.records import TEST
from serving.saved_model import LoadedModel

_LEVELLED = "levelled"  # the candidate, on the live model's terms


@dataclass(frozen=True)
class Contest:
    """The test split, and the models that score it."""

    config: Config
    examples_dir: str
    models: dict[str, tuple[str, Config]]  # the candidate's and the live one's folder and config
    live_trained_until: int | None = None
    baseline: BaselineCalibration | None = None

    @property
    def names(self) -> list[str]:
        return [*self.models, ITEM_RATE, *([BASELINE] if self.baseline else [])]


@beam.ptransform_fn
def ScoreByUser(root: beam.Pipeline, contest: Contest) -> beam.PCollection:
    """Ingestion wrote each user's blocks into one file, so nothing needs regrouping."""
    files = root | beam.Create(split_files(contest.examples_dir, TEST))
    tables = files | beam.ParDo(_Score(contest))
    groups = {}
    if contest.config.gate.slices:
        groups = beam.pvalue.AsDict(
            tables
            | beam.FlatMap(_value_counts, contest.config)
            | beam.GroupByKey()
            | beam.Map(_grouped_values, contest.config)
        )
    return tables | beam.FlatMap(_extracts, contest, groups)


class _Score(beam.DoFn):
    def __init__(self, contest: Contest) -> None:
        self.contest = contest

    def setup(self) -> None:
        contest = self.contest
        self.callers = {
            name: Caller(LoadedModel(folder), config, contest.config)
            for name, (folder, config) in contest.models.items()
        }
        catalog = read_catalog(contest.examples_dir)
        self.catalog = catalog.with_columns(item_click_rates(catalog))

    def teardown(self) -> None:
        for caller in self.callers.values():
            caller.model.close()

    def process(self, file: str) -> Iterator[bytes]:
        for blocks in read_blocks(file):
            yield pack(self._table(blocks))

    def _table(self, blocks: Blocks) -> pl.DataFrame:
        """The impressions, with a column for each model that holds what `scored` gives."""
        table = blocks.impressions.join(self.catalog, on="item", maintain_order="left")
        questions, candidate = questions_of(blocks), self.callers[CANDIDATE]
        answers = {
            CANDIDATE: candidate.ask(blocks, questions),
            ITEM_RATE: table["item_rate"].to_numpy()[questions.candidate],
        }
        if live := self.callers.get(LIVE):
            answers[LIVE], answers[_LEVELLED] = level_answers(
                live, candidate, blocks, questions, self.catalog, answers[CANDIDATE]
            )
        results = {name: scored(blocks, questions, each) for name, each in answers.items()}
        if calibration := self.contest.baseline:  # it cannot be asked about another moment
            score = calibration.probability(table["baseline"].to_numpy())
            results[BASELINE] = pl.DataFrame({"score": score})
        start, end = candidate.known_events(blocks)
        return table.with_columns(
            *(result.to_struct(name) for name, result in results.items()),
            history_length=np.minimum(end - start, self.contest.config.data.max_events),
        )


def _value_counts(packed: bytes, config: Config) -> Iterator[tuple[str, bytes]]:
    table = unpack(packed)
    for name in config.gate.slices:
        yield name, pack(slicing.column_values(table, config, name)["value"].value_counts())


def _grouped_values(grouped: tuple[str, Iterable[bytes]], config: Config) -> tuple[str, dict]:
    name, parts = grouped
    counts = pl.concat(map(unpack, parts)).group_by("value").sum().cast({"count": pl.Int64})
    return name, slicing.group_values(config, name, counts)


def _extracts(packed: bytes, contest: Contest, groups: slicing.Groups) -> Iterator[tfma.Extracts]:
    table = unpack(packed).with_columns(pl.col("user").rle_id())
    parts = [(OVERALL, table), *slicing.slices(table, contest.config, groups)]
    if contest.live_trained_until is not None:
        unseen = table.filter(pl.col("time") > contest.live_trained_until)
        parts.append((UNSEEN, unseen.with_columns(pl.col(_LEVELLED).alias(CANDIDATE))))
    for key, rows in parts:
        if len(rows):
            shared = rows.select(pl.col("^(user|request|label|position|weight)$"))
            sums = {
                name: Sums.of(
                    shared.with_columns(rows[name].struct.unnest()), rows["by_request"][0]
                )
                for name in contest.names
            }
            keys = slicer_lib.slice_keys_to_numpy_array([() if key == OVERALL else (key,)])
            yield {tfma.SLICE_KEY_TYPES_KEY: keys, SUMS_KEY: sums}
