"""The function that TFX's Trainer calls."""

import logging
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import tensorflow as tf
from tfx.components.trainer.fn_args_utils import FnArgs
from tfx.utils.io_utils import copy_dir

from pipeline.config import Config
from pipeline.manifest import Check, Manifest
from pipeline.trainer import warm_start
from pipeline.trainer.devices import prepare_devices
from pipeline.trainer.export.saving import export_model
from pipeline.trainer.fit import fit, new_learner
from pipeline.trainer.training_data import TrainingData, load_training_data

log = logging.getLogger(__name__)


def run_fn(args: FnArgs) -> None:
    config, data = read_arguments(args)
    choices = args.hyperparameters["values"] if args.hyperparameters else {}
    tuned = config.tuning.settings(choices) if config.tuning else {}
    config = config.changed(tuned)
    trained_until = int(np.max(data.train.log.time))

    start, after, live_dir = "cold", -1, args.custom_config["live_dir"]
    learner = new_learner(config, data)
    if live_dir:
        live = Manifest.read(live_dir)
        if not warm_start.has_state(live_dir):
            start = "cold, because the live version's training state is gone"
        elif reason := warm_start.reason_to_start_cold(config, live, trained_until):
            start = f"cold, because {reason}"
        else:
            state, scalers = warm_start.load_state(live_dir, data.encoding)
            learner.restore(state)
            data, after = data.with_scalers(scalers), live.trained_until
            start = f"warm, from version {Path(live_dir).name}"
        log.info("  Starting %s.", start)
    fitted = fit(config, data, learner, after)
    del learner

    with TemporaryDirectory() as scratch:  # the artifact may be at a URL
        model_dir = Path(scratch, "model")
        export_model(config, data, fitted, model_dir)
        warm_start.save_state(fitted.state, data.encoding, model_dir)
        Manifest(
            config=config,
            tuned=tuned,
            start=start,
            trained_until=trained_until,
            checks=fitted.checks,
            best=fitted.best,
        ).write(model_dir)
        copy_dir(str(model_dir), args.serving_model_dir)
    _write_tensorboard_logs(fitted.checks, args.model_run_dir)


def read_arguments(args: FnArgs) -> tuple[Config, TrainingData]:
    config = Config.model_validate(args.custom_config["config"])
    prepare_devices(config.training)
    examples_dir = args.train_files[0].rpartition("/Split-")[0]
    return config, load_training_data(config, args.transform_graph_path, examples_dir)


def _write_tensorboard_logs(checks: list[Check], folder: str) -> None:
    writer = tf.summary.create_file_writer(folder)
    with writer.as_default():
        for step, check in enumerate(checks, 1):
            for name, value in check.model_dump(exclude_none=True).items():
                tf.summary.scalar(name, value, step)
    writer.close()
