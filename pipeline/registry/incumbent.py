"""Whether the live version can be compared with the candidate."""

import tensorflow as tf

from pipeline.config import Config
from pipeline.evaluation.seasons import seasonal_allowance
from pipeline.evaluation.verdict import Live
from pipeline.ingestion.summary import Summary
from pipeline.records import TEST, missing_inputs
from pipeline.registry.versions import Version
from serving.saved_model import LoadedModel

_READING = {"of", "type", "separator", "column"}


def examine(version: Version, config: Config, data: Summary) -> Live:
    try:
        release, manifest = version.release, version.manifest
        LoadedModel(version.folder).close()
    except (OSError, ValueError, RuntimeError, tf.errors.OpError):
        release = manifest = None
    if not (release and manifest):
        obstacle = "it does not load, or dinflow did not push it (`dinflow rollback` retires it)"
        return Live(version.number, obstacle)
    if missing := missing_inputs(manifest.config, config):
        return Live(
            version.number, f"it needs {', '.join(missing)}, which the config no longer gives"
        )

    # A model carries its item features with it, and with them any leak.
    theirs = manifest.config.features_of("item")
    suspects = [
        name
        for name, feature in theirs.items()
        if name not in config.features
        or config.features[name].model_dump(include=_READING)
        != feature.model_dump(include=_READING)
    ]
    doubt = None
    if suspects:
        doubt = f"it holds {', '.join(suspects)}, which this run leaves out or reads differently"
    elif theirs and release.format < 2:
        saw_the_test_period = release.data.last_time >= (data.splits[TEST].first_time or 0)
        if saw_the_test_period or data.features_from_events:
            doubt = f"its release did not check {', '.join(theirs)} for leaks"
    season = seasonal_allowance(config.gate, data, release.data)
    return Live(version.number, None, doubt, release.evaluation.losses, season)
