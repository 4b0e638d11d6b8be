"""Trains several models on one prepared split, and compares them on its test impressions."""

import logging
import statistics
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from pydantic import BaseModel

from pipeline import metrics
from pipeline.components.evaluation.results import Gain
from pipeline.components.evaluation.scoring import read_split, score_split
from pipeline.components.lineage import Step
from pipeline.config import Config
from pipeline.records import TEST, TRAIN
from pipeline.trainer.devices import prepare_devices
from pipeline.trainer.export.request import request_spec
from pipeline.trainer.export.saving import export_model, invented_request
from pipeline.trainer.fit import Fitted, fit, new_learner
from pipeline.trainer.training_data import load_training_data
from serving.saved_model import LoadedModel

log = logging.getLogger(__name__)
ITEM_RATE = "item click rate"
LATENCY_SHAPE = {"events": 50, "candidates": 200}
_SMOOTHING = 10  # impressions at the mean rate, added to each item's own


class Row(BaseModel):
    """One model on the test split. A gain is paired by user."""

    model: str
    gauc: float
    auc: float
    logloss: float
    gain: Gain | None = None  # over the reference model
    relaimpr: float | None = None
    training_seconds: float | None = None
    ranking_ms: float | None = None


@dataclass(frozen=True)
class Trial:
    score: np.ndarray
    training_seconds: float | None = None
    ranking_ms: float | None = None


class Bench:
    """The data of a pipeline that has run as far as Transform."""

    def __init__(self, config: Config, steps: dict[str, Step]) -> None:
        prepare_devices(config.training)
        transformed = steps["Transform"].outputs
        self.examples_dir = steps["ClickLogExampleGen"].outputs["examples"]
        self.data = load_training_data(
            config, transformed["transform_graph"], transformed["transformed_examples"]
        )
        self.test = read_split(self.examples_dir, TEST)
        self.label = self.test["label"].to_numpy()
        self.user = self.test["user"].rank("dense").to_numpy()

    def item_click_rate(self) -> Trial:
        train = read_split(self.examples_dir, TRAIN)
        mean = train["label"].to_numpy().mean()
        rate = (pl.col("label").sum() + _SMOOTHING * mean) / (pl.len() + _SMOOTHING)
        rates = train.group_by("item").agg(rate=rate)
        joined = self.test.join(rates, on="item", how="left", maintain_order="left")
        return Trial(joined["rate"].fill_null(mean).to_numpy())

    def train(self, config: Config) -> tuple[Fitted, float]:
        started = time.perf_counter()
        fitted = fit(config, self.data, new_learner(config, self.data))
        return fitted, time.perf_counter() - started

    def trial(self, config: Config) -> Trial:
        """Trains and exports a model, then scores and times it as it would be served."""
        log.info("Training %s", config.model.kind)
        fitted, seconds = self.train(config)
        with tempfile.TemporaryDirectory(dir=config.pipeline_dir) as folder:
            export_model(config, self.data, fitted, Path(folder))
            with LoadedModel(folder) as model:
                score = score_split(model, self.examples_dir, TEST)["score"].to_numpy()
                return Trial(score, seconds, self._ranking_ms(config, model))

    def _ranking_ms(self, config: Config, model: LoadedModel) -> float:
        now = int(self.test["time"].to_numpy().max())
        request = invented_request(request_spec(config), now, **LATENCY_SHAPE)
        request["item"][0] = self.test["item"].sample(
            request["item"].size, with_replacement=True, seed=1
        )
        times = []
        for _ in range(100):
            started = time.perf_counter()
            model.run("serving_default", request)
            times.append(time.perf_counter() - started)
        return 1000 * statistics.median(times)

    def rows(self, trials: dict[str, Trial], reference: str) -> list[Row]:
        aucs = {
            name: metrics.user_aucs(self.user, self.label, t.score) for name, t in trials.items()
        }
        gaucs = {
            name: metrics.MeanOverUsers.of(a.auc, a.impressions).mean for name, a in aucs.items()
        }
        rows = []
        for name, trial in trials.items():
            pooled = metrics.ScoreCounts.of(self.label, trial.score)
            row = Row(
                model=name,
                gauc=gaucs[name],
                auc=pooled.auc,
                logloss=pooled.logloss,
                training_seconds=trial.training_seconds,
                ranking_ms=trial.ranking_ms,
            )
            if name != reference:
                gain = metrics.gauc_gain(aucs[name], aucs[reference])
                row.gain = Gain(gauc=gain.mean, error=gain.standard_error)
                row.relaimpr = metrics.relative_improvement(gaucs[name], gaucs[reference])
            rows.append(row)
        return rows


class Comparison(BaseModel):
    models: list[Row]  # gains are over base
    best: str
    runner_up: str
    lead: Gain
    lead_is_noise: bool


def compare_models(configs: dict[str, Config], bench: Bench) -> Comparison:
    trials = {ITEM_RATE: bench.item_click_rate()}
    trials |= {kind: bench.trial(config) for kind, config in configs.items()}
    rows = bench.rows(trials, "base")
    best, second = sorted(rows, key=lambda row: -row.gauc)[:2]
    pair = {row.model: trials[row.model] for row in (best, second)}
    lead = bench.rows(pair, second.model)[0].gain
    assert lead
    return Comparison(
        models=rows, best=best.model, runner_up=second.model, lead=lead, lead_is_noise=lead.is_noise
    )
