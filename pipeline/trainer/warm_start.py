"""Carries a live model's weights and optimiser state into the next training, by id."""

from pathlib import Path
from typing import Any

import numpy as np

from pipeline.config import Config
from pipeline.config.values import to_milliseconds
from pipeline.manifest import Manifest
from pipeline.trainer.dense_weights import State
from pipeline.trainer.embeddings import INITIAL_ACCUMULATOR
from pipeline.trainer.learner import Learner
from pipeline.trainer.stream.training_data import TrainingData
from pipeline.transform.values import FIRST_KNOWN, PADDING, UNKNOWN
from serving.versions import EXTRAS

Vocabularies = dict[str, np.ndarray]
_STATE_FILE = "training_state.npz"
_SHAPING_DATA_KEYS = {
    "columns",
    "positive",
    "negatives",
    "history_delay",
    "max_events",
    "session_gap",
    "event_kinds",
    "page_gap",
    "float_ids",
}


def save_state(state: State, vocabularies: Vocabularies, model_dir: Path) -> None:
    arrays: dict[str, Any] = state | {f"keys/{name}": keys for name, keys in vocabularies.items()}
    np.savez(model_dir / EXTRAS / _STATE_FILE, **arrays)


def resume(config: Config, learner: Learner, data: TrainingData, live_dir: str) -> tuple[str, int]:
    """Gives the learner the live state, if that is right.

    Returns how training starts, and the time after which impressions are new to it.
    """
    try:
        live = Manifest.read(live_dir)
        if reason := reason_to_start_cold(config, live, data.trained_until):
            return f"cold, because {reason}", -1
        state = load_state(live_dir, data.encoder.vocabularies)
    except FileNotFoundError:
        return "cold, because the live version was rolled back, or its training state is gone", -1
    if not learner.fits(state):
        return "cold, because the live version's layers have other weights", -1
    learner.restore(state)
    return f"warm, from version {Path(live_dir).name}", live.trained_until


def reason_to_start_cold(config: Config, live: Manifest, trained_until: int) -> str | None:
    if live.format < 2:
        return "the live model is from a release that could learn leaks"
    if _architecture(config) != _architecture(live.config):
        return "the architecture has changed"
    if trained_until <= live.trained_until:
        return "the training split holds nothing newer than the live model has seen"
    for period in set(config.data.exclude) - set(live.config.data.exclude):
        if to_milliseconds(period.start, config.data.time_zone) <= live.trained_until:
            return "the live model was trained on a period that is now excluded"
    return None


def _architecture(config: Config) -> dict[str, Any]:
    """The settings that give the weights their shapes and their meaning."""
    return config.model_dump(
        include={
            "model": True,
            "features": True,
            "objectives": True,
            "data": _SHAPING_DATA_KEYS,
            "training": {"keep_negatives"},
        },
        exclude={
            "features": {"__all__": {"known_in_advance"}},
            "data": {"columns": {"position", "baseline", "impression"}},
            "objectives": {"__all__": {"events"}},
        },
    ) | {"event_fields": config.event_fields}


def load_state(model_dir: str | Path, vocabularies: Vocabularies) -> State:
    """The live state, with its rows in the order of the new vocabularies.

    An id that is new starts from the unknown row, which is how the live model scores it.
    """
    with np.load(Path(model_dir, EXTRAS, _STATE_FILE)) as stored:
        state = dict(stored)
    for name, keys in vocabularies.items():
        live_keys = state.pop(f"keys/{name}")
        if f"table/{name}" in state:
            known = np.full(len(keys), UNKNOWN)
            _, places, live_places = np.intersect1d(keys, live_keys, True, return_indices=True)
            known[places] = FIRST_KNOWN + live_places
            rows = np.concatenate([[PADDING, UNKNOWN], known])
            state[f"table/{name}"] = state[f"table/{name}"][rows]
            accumulator = state[f"accumulator/{name}"] = state[f"accumulator/{name}"][rows]
            accumulator[FIRST_KNOWN:][known == UNKNOWN] = INITIAL_ACCUMULATOR
    return state
