"""The function that TFX's Trainer calls."""

import logging
from pathlib import Path
from tempfile import TemporaryDirectory

import tensorflow as tf
from tfx.components.trainer.fn_args_utils import FnArgs
from tfx.utils.io_utils import copy_dir

from pipeline.config import Config
from pipeline.manifest import Check, Manifest
from pipeline.trainer import warm_start
from pipeline.trainer.devices import prepare_devices
from pipeline.trainer.export.saving import export_model
from pipeline.trainer.fit import Fitted, fit, new_learner
from pipeline.trainer.stream.training_data import TrainingData
from serving.versions import EXTRAS

log = logging.getLogger(__name__)


def run_fn(args: FnArgs) -> None:
    fingerprint, live_dir = args.custom_config["fingerprint"], args.custom_config["live_dir"]
    if args.custom_config["live_fingerprint"] == fingerprint:
        log.info("  The live model had this data and these settings, so nothing is trained.")
        copy_dir(live_dir, args.serving_model_dir)
        return
    config, data = read_arguments(args)
    choices = args.hyperparameters["values"] if args.hyperparameters else {}
    tuned = config.tuning.settings(choices) if config.tuning else {}
    config = config.changed(tuned)

    learner = new_learner(config, data)
    start = warm_start.Start(warm_start.Origin.of(config, data, args.custom_config["code"]))
    if live_dir:
        start = warm_start.resume(start.origin, learner, live_dir)
        log.info("  Starting %s.", start.told)
    fitted = fit(config, data, learner, start.minutes, with_importances=True)
    del learner

    with TemporaryDirectory() as scratch:  # the artifact may be at a URL
        model_dir = Path(scratch, "model")
        export_model(config, data, fitted, model_dir)
        save_training(model_dir, start, fitted, tuned, fingerprint)
        copy_dir(str(model_dir), args.serving_model_dir)
    _write_tensorboard_logs(fitted.checks, args.model_run_dir)


def save_training(
    model_dir: Path, start: warm_start.Start, fitted: Fitted, tuned: dict, fingerprint: str = ""
) -> None:
    """What a report and a warm start need, beside the export."""
    lagging = [label for label in start.origin.config.labels if label.lags]
    (model_dir / EXTRAS).mkdir(parents=True, exist_ok=True)
    warm_start.save_state(fitted.checkpoint, start.origin, model_dir)
    Manifest(
        config=start.origin.config,
        code=start.origin.code,
        tuned=tuned,
        start=start.told,
        trained_until=fitted.trained_until,
        checks=fitted.checks,
        best=fitted.best,
        importances=fitted.importances,
        fingerprint=fingerprint,
        lagging_until={each.name: start.origin.learned.last_moment(each.key) for each in lagging},
        slots=fitted.slots,
    ).write(model_dir)


def read_arguments(args: FnArgs) -> tuple[Config, TrainingData]:
    config = Config.model_validate_json(args.custom_config["config"])
    prepare_devices(config.training)
    examples_dir = args.train_files[0].rpartition("/Split-")[0]
    return config, TrainingData(config, args.transform_graph_path, examples_dir)


def _write_tensorboard_logs(checks: list[Check], folder: str) -> None:
    writer = tf.summary.create_file_writer(folder)
    with writer.as_default():
        for step, check in enumerate(checks, 1):
            figures = check.model_dump(exclude_none=True, exclude={"objectives"})
            figures |= {f"logloss/{name}": loss for name, loss in check.objectives.items()}
            for name, value in figures.items():
                tf.summary.scalar(name, value, step)
    writer.close()
