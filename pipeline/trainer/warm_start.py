"""Carries a live model's weights and optimiser state into the next training, by id."""

from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from pipeline.config import Config
from pipeline.config.values import to_milliseconds
from pipeline.manifest import Manifest
from pipeline.trainer.dense_weights import State
from pipeline.trainer.embeddings import INITIAL_ACCUMULATOR
from pipeline.trainer.learned import Learned
from pipeline.trainer.learner import Learner
from pipeline.trainer.models.signals import counted_kinds
from pipeline.trainer.stream.minutes import Minutes
from pipeline.trainer.stream.training_data import TrainingData
from pipeline.transform.values import FIRST_KNOWN, PADDING, UNKNOWN
from serving.versions import EXTRAS

Vocabularies = dict[str, np.ndarray]
STATE_FILE = "training_state.npz"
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


class Origin(NamedTuple):
    """What a training state comes from."""

    config: Config
    code: str
    vocabularies: Vocabularies
    learned: Learned

    @classmethod
    def of(cls, config: Config, data: TrainingData, code: str = "") -> Self:
        return cls(config, code, data.encoder.vocabularies, Learned.of(config, data))


class Start(NamedTuple):
    origin: Origin  # of the state that this training will end with
    told: str = "cold"  # or warm, and why
    minutes: Minutes | None = None  # of the training split, if not all are to be learned


def save_state(state: State, origin: Origin, model_dir: Path) -> None:
    keys = {f"keys/{name}": keys for name, keys in origin.vocabularies.items()}
    arrays: dict[str, Any] = state | keys | origin.learned.as_arrays()
    np.savez(model_dir / EXTRAS / STATE_FILE, **arrays)


def resume(origin: Origin, learner: Learner, live_dir: str) -> Start:
    """Gives the learner the live state, if that is right."""
    try:
        manifest = Manifest.read(live_dir)
        with np.load(Path(live_dir, EXTRAS, STATE_FILE)) as stored:
            state = dict(stored)
    except FileNotFoundError:
        return Start(
            origin, "cold, because the live version was rolled back, or its training state is gone"
        )
    if not manifest.code:
        return Start(origin, "cold, because the live model is from an earlier release")
    keys = {n.removeprefix("keys/"): keys for n, keys in state.items() if n.startswith("keys/")}
    live = Origin(manifest.config, manifest.code, keys, Learned.from_arrays(state))
    if reason := reason_to_start_cold(origin, live):
        return Start(origin, f"cold, because {reason}")
    if not learner.fits(state):
        return Start(origin, "cold, because the live version's layers have other weights")
    learner.restore(in_new_order(state, live.vocabularies, origin.vocabularies))
    learned = origin.learned._replace(cold_until=live.learned.cold_until)
    told = f"warm, from version {Path(live_dir).name}"
    return Start(origin._replace(learned=learned), told, learned.news_since(live.learned))


def reason_to_start_cold(origin: Origin, live: Origin) -> str | None:
    config = origin.config
    if _architecture(config) != _architecture(live.config):
        return "the architecture has changed"
    if _counted_kinds(origin) != _counted_kinds(live):
        return "the kinds of event have changed"
    for period in set(config.data.exclude) - set(live.config.data.exclude):
        if to_milliseconds(period.start, config.data.time_zone) <= live.learned.until:
            return "the live model was trained on a period that is now excluded"
    if reason := origin.learned.reason_to_start_cold(live.learned):
        return reason
    has_news = any(map(len, origin.learned.news_since(live.learned).values()))
    if not has_news and _recipe(origin) != _recipe(live):
        return "no impression is new, and the settings, the code or the events have changed"
    return None


def _counted_kinds(origin: Origin) -> list[int]:
    if not origin.config.data.event_kinds:
        return []
    return origin.vocabularies["kind"][: counted_kinds(origin.config)].tolist()


def _recipe(origin: Origin) -> tuple:
    """With this and the rows as they were, training anew would only give the same model."""
    settings = origin.config.model_dump(
        include={"seed": True, "training": True, "data": {"split"}},
        exclude={"training": {"warm_start", "learn_validation"}},
    )
    return settings, origin.code, origin.learned.events_seen


def _architecture(config: Config) -> dict[str, Any]:
    """The settings that give the weights their shapes and their meaning."""
    return config.model_dump(
        include={
            "model": True,
            "features": True,
            "data": _SHAPING_DATA_KEYS,
            "training": {"keep_negatives"},
        },
        exclude={
            "features": {"__all__": {"known_in_advance"}},
            "data": {"columns": {"baseline", "impression"}},
        },
    ) | {
        "event_fields": config.event_fields,
        "history_features": config.history_features,
        "labels": config.labels,
        "label_columns": [objective.column for objective in config.objectives.values()],
    }


def in_new_order(state: State, old: Vocabularies, new: Vocabularies) -> State:
    """An id that is new starts from the unknown row, which is how the live model scores it."""
    state = dict(state)
    for name, keys in new.items():
        if f"table/{name}" in state:
            known = np.full(len(keys), UNKNOWN)
            _, places, old_places = np.intersect1d(keys, old[name], True, return_indices=True)
            known[places] = FIRST_KNOWN + old_places
            rows = np.concatenate([[PADDING, UNKNOWN], known])
            state[f"table/{name}"] = state[f"table/{name}"][rows]
            accumulator = state[f"accumulator/{name}"] = state[f"accumulator/{name}"][rows]
            accumulator[FIRST_KNOWN:][known == UNKNOWN] = INITIAL_ACCUMULATOR
    return state
