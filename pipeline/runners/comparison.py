"""Trains several models on one prepared split, and compares them on its test impressions."""

import logging
import statistics
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl
from pydantic import BaseModel

from pipeline.config import Config
from pipeline.evaluation.baselines import item_click_rates
from pipeline.evaluation.blocks import read_catalog, read_split, split_blocks
from pipeline.evaluation.metrics import Estimate, ScoreCounts, UserSums, relative_improvement
from pipeline.evaluation.requests import Caller
from pipeline.evaluation.results import ITEM_RATE, Change
from pipeline.evaluation.scoring import questions_of, score_split, scored
from pipeline.records import TEST
from pipeline.registry.lineage import Step
from pipeline.trainer.devices import prepare_devices
from pipeline.trainer.export.request import request_spec
from pipeline.trainer.export.saving import export_model, invented_request
from pipeline.trainer.fit import Fitted, fit, new_learner
from pipeline.trainer.stream.training_data import TrainingData
from serving.saved_model import LoadedModel

log = logging.getLogger(__name__)
LATENCY_SHAPE = {"events": 50, "candidates": 200}


class Gain(BaseModel):
    """One model's GAUC minus another's, with its standard error over users."""

    gauc: float
    error: float

    @property
    def change(self) -> Change:
        return Change(value=self.gauc, error=self.error)


class Further(BaseModel):
    """One model on the test period of an objective besides the main one."""

    auc: float
    same_moment_gauc: float | None
    logloss: float
    calibration: float


class Row(BaseModel):
    """One model on the test split. A gain is paired by user."""

    model: str
    gauc: float
    same_moment_gauc: float | None
    auc: float
    logloss: float
    gain: Gain | None = None  # over the reference model
    relaimpr: float | None = None
    training_seconds: float | None = None
    ranking_ms: float | None = None
    objectives: dict[str, Further] = {}


@dataclass(frozen=True)
class Trial:
    scored: pl.DataFrame  # `score` for each test impression, and the pairs that look ahead
    training_seconds: float | None = None
    ranking_ms: float | None = None
    objectives: dict[str, pl.DataFrame] = field(default_factory=dict)  # each further one's rows


class Bench:
    """The data of a pipeline that has run as far as Transform."""

    def __init__(self, config: Config, steps: dict[str, Step]) -> None:
        prepare_devices(config.training)
        self.examples_dir = steps["ClickLogExampleGen"].outputs["examples"]
        self.graph_dir = steps["Transform"].outputs["transform_graph"]
        self.data = TrainingData(config, self.graph_dir, self.examples_dir)
        self.test = read_split(self.examples_dir, TEST)

    def item_click_rate(self) -> Trial:
        catalog, parts = read_catalog(self.examples_dir), []
        rates = catalog.select("item", item_click_rates(catalog))
        for blocks in split_blocks(self.examples_dir, TEST):
            rate = blocks.impressions.join(rates, on="item", maintain_order="left")["item_rate"]
            questions = questions_of(blocks)
            parts.append(scored(blocks, questions, rate.to_numpy()[questions.candidate]))
        return Trial(pl.concat(parts))

    def train(self, config: Config) -> tuple[Fitted, float]:
        started = time.perf_counter()
        fitted = fit(config, self.data, new_learner(config, self.data))
        return fitted, time.perf_counter() - started

    def trial(self, config: Config) -> Trial:
        log.info("Training %s", config.model.kind)
        return self.tested(config, *self.train(config))

    def tested(self, config: Config, fitted: Fitted, seconds: float) -> Trial:
        """Exports a model, then scores and times it as it would be served."""
        with tempfile.TemporaryDirectory(dir=config.pipeline_dir) as folder:
            export_model(config, self.data, fitted, Path(folder))
            with LoadedModel(folder) as model:
                caller = Caller(model, config, config, fitted.slots)
                results = {
                    label.name: score_split(caller, self.examples_dir, TEST, label)
                    for label in config.labels
                }
                main = results.pop(config.labels[0].name)
                return Trial(main, seconds, self._ranking_ms(config, model), results)

    def _ranking_ms(self, config: Config, model: LoadedModel) -> float:
        now = int(self.test["time"].to_numpy().max())
        spec = request_spec(config, self.data.encoder.vector_sizes)
        request = invented_request(spec, now, **LATENCY_SHAPE)
        request["item"][0] = self.test["item"].sample(
            request["item"].size, with_replacement=True, seed=1
        )
        times = []
        for _ in range(100):
            started = time.perf_counter()
            model.run("serving_default", request)
            times.append(time.perf_counter() - started)
        return 1000 * statistics.median(times)

    def sums(self, trial: Trial) -> UserSums:
        return UserSums.of(self.test.with_columns(trial.scored), self.data.validation.by_request)

    def rows(self, trials: dict[str, Trial], reference: str) -> list[Row]:
        base, rows = self.sums(trials[reference]).gauc, []
        for name, trial in trials.items():
            sums = self.sums(trial)
            pooled = ScoreCounts.of(self.test["label"].to_numpy(), trial.scored["score"].to_numpy())
            row = Row(
                model=name,
                gauc=sums.gauc.value,
                same_moment_gauc=sums.same_moment_gauc.value,
                auc=pooled.auc,
                logloss=sums.logloss.value,
                training_seconds=trial.training_seconds,
                ranking_ms=trial.ranking_ms,
                objectives={name: self._further(rows) for name, rows in trial.objectives.items()},
            )
            if name != reference:
                row.gain = _gain(sums.gauc.minus(base))
                row.relaimpr = relative_improvement(row.gauc, base.value)
            rows.append(row)
        return rows

    def _further(self, rows: pl.DataFrame) -> Further:
        sums = UserSums.of(rows, self.data.validation.by_request)
        return Further(
            auc=ScoreCounts.of(rows["label"].to_numpy(), rows["score"].to_numpy()).auc,
            same_moment_gauc=sums.same_moment_gauc.value,
            logloss=sums.logloss.value,
            calibration=sums.calibration.value,
        )


def _gain(difference: Estimate) -> Gain:
    return Gain(gauc=difference.value, error=difference.error)


class Comparison(BaseModel):
    models: list[Row]
    reference: str  # the first kind, which gains are over
    best: str  # by same-moment GAUC minus log loss, as in tuning
    runner_up: str
    lead: Gain
    merit_lead: Change
    lead_is_noise: bool  # of `merit_lead`


def compare_models(configs: dict[str, Config], bench: Bench) -> Comparison:
    trials = {ITEM_RATE: bench.item_click_rate()}
    trials |= {kind: bench.trial(config) for kind, config in configs.items()}
    sums = {name: bench.sums(trial) for name, trial in trials.items()}
    best, second = sorted(sums, key=lambda name: -sums[name].merit.value)[:2]
    lead = sums[best].merit.minus(sums[second].merit)
    merit_lead = Change(value=lead.value, error=lead.error)
    reference = next(iter(configs))
    return Comparison(
        models=bench.rows(trials, reference),
        reference=reference,
        best=best,
        runner_up=second,
        lead=_gain(sums[best].gauc.minus(sums[second].gauc)),
        merit_lead=merit_lead,
        lead_is_noise=merit_lead.is_noise,
    )
