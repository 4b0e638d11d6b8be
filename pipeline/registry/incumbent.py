"""Whether the live version can be compared with the candidate."""

import tensorflow as tf

from pipeline.config import Config
from pipeline.evaluation.loading import loaded
from pipeline.evaluation.seasons import seasonal_allowance
from pipeline.evaluation.verdict import Live
from pipeline.fields import missing_inputs
from pipeline.ingestion.set_aside import CLICK_ROW, REPEAT
from pipeline.ingestion.summary import Summary, resized_vectors
from pipeline.records import TEST
from pipeline.registry.versions import Release, Version

_READING = {"of", "type", "separator", "column"}
_MANY_ROWS = 0.01


def examine(version: Version, config: Config, data: Summary) -> Live:
    try:
        with loaded(version.folder):
            release, manifest = version.release, version.manifest
    except (OSError, ValueError, RuntimeError, tf.errors.OpError):
        release = manifest = None
    if not (release and manifest):
        obstacle = "it does not load, or dinflow did not push it (`dinflow rollback` retires it)"
        return Live(version.number, obstacle)
    if missing := missing_inputs(manifest.config, config):
        return Live(
            version.number, f"it needs {', '.join(missing)}, which the config no longer gives"
        )

    if resized := resized_vectors(manifest.config, release.data, data):
        return Live(version.number, f"it needs {', '.join(resized)} in the size that it had")

    doubt = _doubt(manifest.config, release, config, data)
    season = seasonal_allowance(config.gate, data, release.data)
    return Live(version.number, None, doubt, release.evaluation.losses, season)


def _doubt(their_config: Config, release: Release, config: Config, data: Summary) -> str | None:
    """A model carries its item features with it, and with them any leak."""
    theirs = {
        n: f.model_dump(include=_READING) for n, f in their_config.features_of("item").items()
    }
    ours = {name: feature.model_dump(include=_READING) for name, feature in config.features.items()}
    if suspects := [name for name, reading in theirs.items() if ours.get(name) != reading]:
        return f"it holds {', '.join(suspects)}, which this run leaves out or reads differently"
    if config.data.columns.position and not their_config.data.columns.position:
        return "it takes the old order for relevance, which flatters its ranking"
    if release.format >= 2:
        return None
    saw_the_test_period = release.data.last_time >= (data.splits[TEST].first_time or 0)
    if theirs and (saw_the_test_period or data.features_from_events):
        return f"its release did not check {', '.join(theirs)} for leaks"
    set_aside = data.sources["impressions"].set_aside
    regrouped = data.in_pages + set_aside.get(REPEAT, 0) + set_aside.get(CLICK_ROW, 0)
    if regrouped > _MANY_ROWS * data.impressions:
        return "its release read this log's pages and repeated rows differently"
    return None
