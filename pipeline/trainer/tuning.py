"""The function that TFX's Tuner calls: a random search, scored on the validation split."""

import logging
import math

import keras_tuner
from keras_tuner.engine.base_tuner import BaseTuner
from tfx.components.trainer.fn_args_utils import FnArgs
from tfx.components.tuner.component import TunerFnResult

from pipeline.config import Config
from pipeline.trainer.fit import fit, new_learner
from pipeline.trainer.run import read_arguments
from pipeline.trainer.stream.training_data import TrainingData

log = logging.getLogger(__name__)


class _Search(BaseTuner):
    def run_trial(
        self, trial: keras_tuner.engine.trial.Trial, config: Config, data: TrainingData
    ) -> float:
        assert config.tuning
        settings = config.tuning.settings(trial.hyperparameters.values)
        log.info("  Trying %s", ", ".join(f"{key}: {value}" for key, value in settings.items()))
        # A combination that is invalid or diverges raises, which fails this trial alone.
        config = config.changed(settings | {"training.learn_validation": False})
        return fit(config, data, new_learner(config, data)).best.merit


def tuner_fn(args: FnArgs) -> TunerFnResult:
    config, data = read_arguments(args)
    assert config.tuning
    space = keras_tuner.HyperParameters()
    for key, values in config.tuning.space.items():
        # By index, since KerasTuner takes no list as a value.
        space.Choice(key, list(range(len(values))), ordered=False)
    trials = min(config.tuning.trials, math.prod(map(len, config.tuning.space.values())))
    oracle = keras_tuner.oracles.RandomSearchOracle(
        objective=keras_tuner.Objective("merit", "max"),
        max_trials=trials,
        seed=config.seed + 1,  # it takes 0 for "no seed"
        hyperparameters=space,
        max_consecutive_failed_trials=trials,
    )
    search = _Search(oracle, directory=args.working_dir, project_name="search", overwrite=True)
    return TunerFnResult(search, {"config": config, "data": data})
