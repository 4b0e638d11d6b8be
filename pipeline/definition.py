"""The one pipeline definition, for LocalDagRunner and for Kubeflow."""

import json
from datetime import timedelta
from typing import Any

from tfx.components import (  # not `tfx.v1`, which spends seconds importing Vertex AI
    ExampleValidator,
    SchemaGen,
    Trainer,
    Tuner,
)
from tfx.orchestration.pipeline import Pipeline
from tfx.proto.trainer_pb2 import EvalArgs, TrainArgs
from tfx.types import Channel

from pipeline import fingerprints
from pipeline.components.data_gate import DataGate
from pipeline.components.evaluator import Evaluator
from pipeline.components.example_gen import ClickLogExampleGen, Reading
from pipeline.components.pusher import Pusher
from pipeline.components.report import Report
from pipeline.components.score_weights import ScoreWeights
from pipeline.components.serving_check import ServingCheck
from pipeline.components.statistics_gen import StatisticsGen
from pipeline.components.transform import Transform
from pipeline.config import Config
from pipeline.fingerprints import code_fingerprint, digest
from pipeline.ingestion.fingerprint import InputFiles
from pipeline.ingestion.runner_options import beam_args
from pipeline.records import DAYS, TEST, TRAIN, VALIDATION, history_cut
from pipeline.registry import lineage, versions
from pipeline.registry.start import Start

Component = Any  # TFX's components share no public base class


def component_names(config: Config) -> list[str]:
    """In the order in which they run."""
    return [each.id for each in _components(config, Start(InputFiles(), {}, None, 0), True)]


def build_pipeline(config: Config, start: Start, until: str | None = None) -> Pipeline:
    """The whole pipeline, or its components up to and including the one named `until`."""
    components = _components(config, start, may_push=until is None)
    if until:
        components = components[: [each.id for each in components].index(until) + 1]
    return Pipeline(
        pipeline_name=config.name,
        pipeline_root=lineage.artifact_root(config),
        components=components,
        enable_cache=True,
        metadata_connection_config=lineage.connection(config),
        beam_pipeline_args=beam_args(config),
    )


def _components(config: Config, start: Start, may_push: bool) -> list[Component]:
    live, started = start.live, str(start.time)  # on MySQL, the store's integers have 32 bits
    settings, data_fingerprint = config.model_dump_json(), start.files.fingerprint
    cuts = _other_cuts(config, live)
    reading = Reading(files=start.files, refused_days=start.refused_days, other_cuts=cuts)

    example_gen = ClickLogExampleGen(
        settings=json.dumps(fingerprints.ingestion_settings(config)),
        reading=reading.model_dump_json(),
        fingerprint=code_fingerprint("ingestion"),
    )
    examples, summary = example_gen.outputs["examples"], example_gen.outputs["summary"]
    validation = _validation(example_gen.outputs["sample"])
    statistics = validation[0].outputs["statistics"]
    gate = DataGate(
        settings=settings,
        started=started,
        may_push=int(may_push),
        statistics=statistics,
        summary=summary,
        anomalies=validation[-1].outputs["anomalies"],
    )

    transform = Transform(
        settings=json.dumps(fingerprints.transform_settings(config)),
        fingerprint=code_fingerprint("transform"),
        examples=examples,
    )
    transform.add_upstream_node(gate)

    warm = live and live.release and config.training.warm_start
    if live and live.release and live.release.data.held_back and config.gate.accept_changes:
        warm = False  # it would pass over the days that are now accepted
    training = _training(config, data_fingerprint, examples, transform, live if warm else None)
    model = training[-1].outputs["model"]
    evaluator = Evaluator(
        settings=json.dumps(
            fingerprints.transform_settings(config) | config.model_dump(include={"gate"})
        ),
        live_dir=str(live.folder) if live else "",
        fingerprint=digest(_pushed_at(live), code_fingerprint("evaluator")),
        examples=examples,
        summary=summary,
        model=model,
    )
    evaluation = evaluator.outputs["evaluation"]
    serving_check = ServingCheck(model=model, blessing=evaluator.outputs["blessing"])
    pusher = Pusher(
        settings=settings,
        fingerprint=fingerprints.model_fingerprint(config, data_fingerprint),
        data_fingerprint=data_fingerprint,
        started=started,
        model=model,
        summary=summary,
        statistics=statistics,
        evaluation=evaluation,
        infra_blessing=serving_check.outputs["infra_blessing"],
    )
    report = Report(
        settings=settings,
        examples=examples,
        summary=summary,
        model=model,
        evaluation=evaluation,
        pushed_model=pusher.outputs["pushed_model"],
    )
    preparation = [example_gen, *validation, gate, transform]
    return [*preparation, *training, evaluator, serving_check, pusher, report]


def _pushed_at(version: versions.Version | None) -> int | None:
    """For TFX's cache, which must tell apart two versions that had the same folder."""
    return version.release.pushed_at if version and version.release else None


def _other_cuts(config: Config, live: versions.Version | None) -> list[tuple[timedelta, int]]:
    """The live model's history cut, if the test blocks would not otherwise serve it."""
    if not (manifest := live and live.manifest):
        return []
    delay, events = history_cut(manifest.config, config)
    if delay == config.data.history_delay and events <= config.data.max_events:
        return []
    return [(delay, events)]


def _validation(examples: Channel) -> list[Component]:
    """Infers a schema from the training split, and checks the later ones against it."""
    generator = StatisticsGen(fingerprint=code_fingerprint("statistics"), examples=examples)
    statistics = generator.outputs["statistics"]
    schema = SchemaGen(
        statistics=statistics, infer_feature_shape=False, exclude_splits=[VALIDATION, TEST, DAYS]
    ).outputs["schema"]
    validator = ExampleValidator(statistics=statistics, schema=schema, exclude_splits=[DAYS])
    return [generator, schema.producer_component, validator]


def _training(
    config: Config,
    data_fingerprint: str,
    examples: Channel,
    transform: Component,
    start_from: versions.Version | None,
) -> list[Component]:
    """The Trainer, after the Tuner if there is a search space, and before any weights are set."""
    custom_config = {
        "config": json.dumps(fingerprints.trainer_settings(config)),  # TFX would sort the features
        "code": fingerprints.trainer_fingerprint(config),
    }
    inputs = {
        "examples": examples,
        "transform_graph": transform.outputs["transform_graph"],
        "train_args": TrainArgs(splits=[TRAIN]),
        "eval_args": EvalArgs(splits=[VALIDATION]),
    }
    tuners = []
    if config.tuning:
        tuner_fn = "pipeline.trainer.tuning.tuner_fn"
        tuners = [Tuner(tuner_fn=tuner_fn, custom_config=custom_config, **inputs)]
    manifest = start_from.manifest if start_from else None
    custom_config = custom_config | {
        "fingerprint": fingerprints.training_fingerprint(config, data_fingerprint),
        "live_dir": str(start_from.folder) if start_from else "",
        "live_fingerprint": manifest.fingerprint if manifest else "",
    }
    trainer = Trainer(
        run_fn="pipeline.trainer.run.run_fn",
        custom_config=custom_config | {"live": _pushed_at(start_from)},
        hyperparameters=tuners[0].outputs["best_hyperparameters"] if tuners else None,
        **inputs,
    )
    if len(config.labels) == 1:
        return [*tuners, trainer]
    weighing = ScoreWeights(settings=config.model_dump_json(), trained=trainer.outputs["model"])
    return [*tuners, trainer, weighing]
