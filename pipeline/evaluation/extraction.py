"""From test blocks to TFMA extracts: score with every model, and slice."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass

import apache_beam as beam
import numpy as np
import polars as pl
import tensorflow_model_analysis as tfma
from tensorflow_model_analysis.slicer import slicer_lib

from pipeline.config import Config
from pipeline.config.labels import Label
from pipeline.evaluation import slicing
from pipeline.evaluation.baselines import BaselineCalibration, item_click_rates
from pipeline.evaluation.blocks import Blocks, read_blocks, read_catalog, split_files
from pipeline.evaluation.loading import loaded
from pipeline.evaluation.new_items import level_answers
from pipeline.evaluation.ranking_metrics import SUMS_KEY, Sums
from pipeline.evaluation.requests import Caller, Questions
from pipeline.evaluation.results import (
    BASELINE,
    CANDIDATE,
    ITEM_RATE,
    LIVE,
    MEAN_RATE,
    OBJECTIVE,
    OVERALL,
    UNSEEN,
    UNSEEN_OBJECTIVE,
)
from pipeline.evaluation.scoring import questions_of, scored, with_chances
from pipeline.frames import pack, unpack
from pipeline.ingestion.scratch import Scratch, counted, load_sums
from pipeline.manifest import Manifest
from pipeline.records import TEST

Results = dict[str, pl.DataFrame]  # by model
_LEVELLED = "levelled"  # the candidate, on the live model's terms


@dataclass(frozen=True)
class Contest:
    """The test splits, and the models that score them."""

    config: Config
    examples_dir: str
    models: dict[str, tuple[str, Manifest]]  # the candidate's and the live one's folder and record
    mean_rates: dict[str, float]  # of each further objective, in training
    baseline: BaselineCalibration | None = None

    @property
    def names(self) -> list[str]:
        optional = {MEAN_RATE: self.mean_rates, BASELINE: self.baseline}
        return [*self.models, ITEM_RATE, *(name for name, has in optional.items() if has)]

    def live_until(self, label: Label) -> int:
        """The last moment of what the live model has learned of this objective."""
        _, live = self.models[LIVE]
        return live.lagging_until.get(label.name, live.trained_until)


Table = tuple[str, bytes]  # an objective's name, and some of its scored impressions


@beam.ptransform_fn
def ScoreByUser(root: beam.Pipeline, contest: Contest, scratch: Scratch) -> beam.PCollection:
    """Ingestion wrote each user's blocks into one file, so nothing needs regrouping."""
    files = [
        (label.name, file)
        for label in contest.config.labels
        for file in split_files(contest.examples_dir, label.split(TEST))
    ]
    tables = root | beam.Create(files) | beam.ParDo(_Score(contest))
    groups = {}
    if contest.config.gate.slices:
        groups = beam.pvalue.AsDict(
            tables
            | beam.FlatMap(_value_counts, contest.config, scratch)
            | beam.GroupByKey()
            | beam.Map(_grouped_values, contest.config)
        )
    return tables | beam.FlatMap(_extracts, contest, groups)


class _Score(beam.DoFn):
    def __init__(self, contest: Contest) -> None:
        self.contest = contest

    def setup(self) -> None:
        contest, self.open_models, self.callers = self.contest, ExitStack(), {}
        for name, (folder, manifest) in contest.models.items():
            model = self.open_models.enter_context(loaded(folder))
            self.callers[name] = Caller(model, manifest.config, contest.config, manifest.slots)
        catalog = read_catalog(contest.examples_dir)
        self.catalog = catalog.with_columns(item_click_rates(catalog))

    def teardown(self) -> None:
        self.open_models.close()

    def process(self, named_file: tuple[str, str]) -> Iterator[Table]:
        label = _label(self.contest.config, named_file[0])
        for blocks in read_blocks(named_file[1]):
            yield label.name, pack(self._table(blocks.labelled_by(label.key), label))

    def _table(self, blocks: Blocks, label: Label) -> pl.DataFrame:
        """The impressions, with a column for each model that holds what `scored` gives."""
        vectors = [f"catalog/{name}" for name in self.contest.config.vectors]
        catalog = self.catalog.drop(vectors, strict=False)
        table = blocks.impressions.join(catalog, on="item", maintain_order="left")
        questions = questions_of(blocks)
        results = self._of_models(blocks, questions, label)
        results |= self._of_baselines(table, blocks, questions, label)
        start, end = self.callers[CANDIDATE].known_events(blocks)
        return table.with_columns(
            *(result.to_struct(name) for name, result in results.items()),
            history_length=np.minimum(end - start, self.contest.config.data.max_events),
        )

    def _of_models(self, blocks: Blocks, questions: Questions, label: Label) -> Results:
        candidate = self.callers[CANDIDATE].about(label)
        assert candidate
        answers = {CANDIDATE: (candidate, candidate.ask(blocks, questions))}
        if LIVE in self.callers and (live := self.callers[LIVE].about(label)):
            theirs, ours = level_answers(
                live, candidate, blocks, questions, self.catalog, answers[CANDIDATE][1]
            )
            answers |= {LIVE: (live, theirs), _LEVELLED: (candidate, ours)}
        return {
            name: with_chances(scored(blocks, questions, given), blocks, caller)
            for name, (caller, given) in answers.items()
        }

    def _of_baselines(
        self, table: pl.DataFrame, blocks: Blocks, questions: Questions, label: Label
    ) -> Results:
        """A rate gets the candidate's slot effects, since the position is no skill of a model."""
        name, rates = ITEM_RATE, table["item_rate"].to_numpy()
        if not label.is_main:
            name, rates = MEAN_RATE, np.full(len(table), self.contest.mean_rates[label.name])
        results = {name: scored(blocks, questions, rates[questions.candidate])}
        if slots := self.callers[CANDIDATE].slots:
            factors = slots.over_the_mean(label.name, table["position"].to_numpy())
            results[name] = results[name].with_columns(chance=np.minimum(rates * factors, 1))
        if label.is_main and (calibration := self.contest.baseline):
            score = calibration.probability(table["baseline"].to_numpy())
            results[BASELINE] = pl.DataFrame({"score": score})  # it has no other moment
        return results


def _label(config: Config, name: str) -> Label:
    return next(label for label in config.labels if label.name == name)


def _value_counts(named: Table, config: Config, scratch: Scratch) -> Iterator[tuple[str, str]]:
    if not _label(config, named[0]).is_main:
        return
    table = unpack(named[1])
    for name in config.gate.slices:
        [file] = scratch.store(counted(slicing.column_values(table, config, name)["value"]))
        yield name, file


def _grouped_values(grouped: tuple[str, Iterable[str]], config: Config) -> tuple[str, dict]:
    name, files = grouped
    counts = load_sums(list(files), "key").rename({"key": "value"})
    return name, slicing.group_values(config, name, counts)


def _extracts(named: Table, contest: Contest, groups: slicing.Groups) -> Iterator[tfma.Extracts]:
    label = _label(contest.config, named[0])
    table = unpack(named[1]).with_columns(pl.col("user").rle_id())
    parts, unseen_key = [((OBJECTIVE, label.name), table)], (UNSEEN_OBJECTIVE, label.name)
    if label.is_main:
        parts = [(OVERALL, table), *slicing.slices(table, contest.config, groups)]
        unseen_key = UNSEEN
    if LIVE in table:
        unseen = table.filter(pl.col("time") > contest.live_until(label))
        parts.append((unseen_key, unseen.with_columns(pl.col(_LEVELLED).alias(CANDIDATE))))
    for key, rows in parts:
        if len(rows):
            shared = rows.select(pl.col("^(user|request|label|position|weight)$"))
            sums = {
                name: Sums.of(
                    shared.with_columns(rows[name].struct.unnest()), rows["by_request"][0]
                )
                for name in contest.names
                if name in rows and rows.schema[name] == pl.Struct
            }
            keys = slicer_lib.slice_keys_to_numpy_array([() if key == OVERALL else (key,)])
            yield {tfma.SLICE_KEY_TYPES_KEY: keys, SUMS_KEY: sums}
