"""`POST /v1/rank`: completes a request from the store, and has it scored."""

import json
import logging
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any

import orjson

from serving import metrics
from serving.client import RankingClient
from serving.encoding import check_keys
from serving.errors import BadRequest, ServingError, StoreUnavailable
from serving.limits import MAX_CANDIDATES
from serving.ranking import Ranking, ScoredItem
from serving.request import RankingRequest, read_json, wrong_value
from serving.service.settings import Settings
from serving.service.trial import Trial
from serving.signatures import ModelInputs
from serving.store.base import Profile, Store
from serving.store.users import Forgotten
from serving.values import read_category

_log = logging.getLogger(__name__)
REMEMBERED_FOR = timedelta(hours=1)  # within which a caller says what it has shown
_PAUSE_SECONDS = 1  # after a failure, so that a store that hangs holds up few requests


@dataclass(frozen=True)
class Ranked:
    """What a `shown` event needs to know of its request."""

    body: str
    time: int
    features: dict[str, Any]  # the user's, from the store
    version: int
    trial: int | None
    scores: dict[str, tuple[float, float]]  # by item: the score, and the main objective's chance


class Ranker:
    """Its clients ignore unknown keys: the store may hold more than a version takes."""

    def __init__(
        self, settings: Settings, store: Store, client: RankingClient, trial: Trial | None = None
    ) -> None:
        self.settings, self.store, self._client, self._trial = settings, store, client, trial
        self.forgotten = Forgotten(settings.model, settings.forgotten)
        self._paused_until = 0.0

    def rank(self, body: bytes) -> dict[str, Any]:
        asked = read_json(body)
        if not isinstance(asked, dict) or "user" not in asked:
            raise BadRequest("the request must be an object with a user, who may be null.")
        if isinstance(listed := asked.get("candidates"), list) and len(listed) > MAX_CANDIDATES:
            raise BadRequest(f"{len(listed):,} candidates; send at most {MAX_CANDIDATES:,}.")
        user, request_id = _user_of(asked), uuid.uuid4().hex
        profile = self._profile(user)
        trial = self._trial if self._trial and self._trial.is_running else None
        is_stranger = self.settings.is_logged_out(user)
        on_trial = trial and trial.takes(request_id if is_stranger else user)
        client = trial.client if trial and on_trial else self._client
        asked.setdefault("time", time.time_ns() // 1_000_000)
        request, ranking = self._ranked(client, asked, profile or Profile())

        if profile and self.settings.journal and user not in self.forgotten:
            scores = {each.item.strip(): self._scores(each) for each in ranking.ranking}
            text, version = body.decode(json.detect_encoding(body), "replace"), ranking.version
            on_trial_now = trial.version if trial else None
            ranked = Ranked(text, request.time, profile.features, version, on_trial_now, scores)
            with suppress(StoreUnavailable):
                self.store.note(user, request_id, orjson.dumps(ranked), REMEMBERED_FOR)
        source = "unavailable" if not profile else "request" if "history" in asked else "store"
        metrics.RANKINGS.labels(ranking.version, source).inc()
        return {
            "version": ranking.version,
            "ranking": list(map(_entry, ranking.ranking)),
            "request": request_id,
            "history": source,
        }

    def recall(self, user: str, request_id: str) -> tuple[Ranked, RankingRequest] | None:
        """Also the request, with the user features that it had."""
        if not (noted := self.store.recall(user, request_id)):
            return None
        ranked = Ranked(**orjson.loads(noted))
        asked = read_json(ranked.body.encode()) | {"time": ranked.time}
        return ranked, RankingRequest.parse({"history": [], **ranked.features, **asked})

    def shadow_chances(self, ranked: Ranked) -> dict[str, float]:
        """By item, from a version in the shadow. It cuts the history at the request's time."""
        trial = self._trial
        if not trial or trial.share or ranked.trial != trial.version:
            return {}
        asked = read_json(ranked.body.encode()) | {"time": ranked.time}
        now = self._profile(_user_of(asked)) or Profile()
        try:
            _, ranking = self._ranked(trial.client, asked, Profile(now.events, ranked.features))
        except ServingError as error:
            _log.warning("Version %d cannot score in the shadow: %s", trial.version, error)
            return {}
        return {each.item.strip(): self._scores(each)[1] for each in ranking.ranking}

    def _profile(self, user: str) -> Profile | None:
        """None if the store is down."""
        if self.settings.is_logged_out(user):
            return Profile()
        if time.monotonic() < self._paused_until:
            return None
        try:
            return self.store.read([user])[0]
        except StoreUnavailable as error:
            self._paused_until = time.monotonic() + _PAUSE_SECONDS
            _log.warning("%s Ranking with no history.", error)
            return None

    def _ranked(
        self, client: RankingClient, asked: dict[str, Any], profile: Profile
    ) -> tuple[RankingRequest, Ranking]:
        inputs = client.known_inputs
        try:
            request = self._completed(asked, profile, inputs)
            ranking = client.rank(request)
            if client.known_inputs == inputs:
                return request, ranking
        except BadRequest:
            if client.inputs() == inputs:
                raise
        # A version with other inputs has gone live.
        request = self._completed(asked, profile, client.known_inputs)
        return request, client.rank(request)

    def _completed(
        self, asked: dict[str, Any], profile: Profile, inputs: ModelInputs
    ) -> RankingRequest:
        settings = self.settings
        stored = {name: profile.features.get(name) for name in inputs.user_features}
        stored["history"] = settings.history(profile.events, inputs.event_fields)
        request = RankingRequest.parse(stored | asked)
        # What the config names may be sent before the version that takes it is live.
        known = replace(
            inputs,
            event_fields=_both(inputs.event_fields, settings.event_fields),
            user_features=_both(inputs.user_features, settings.user_features),
            context_features=_both(inputs.context_features, settings.context_features),
            item_features=_both(inputs.item_features, settings.item_features),
        )
        check_keys(request, known)
        return request

    def _scores(self, entry: ScoredItem) -> tuple[float, float]:
        return entry.score, entry.objectives.get(self.settings.objectives[0], entry.score)


def _user_of(asked: dict[str, Any]) -> str:
    try:
        return read_category(asked["user"])
    except ValueError as error:
        raise BadRequest(wrong_value("user", asked["user"], error)) from None


def _both(names: tuple[str, ...], more: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys((*names, *more)))


def _entry(scored: ScoredItem) -> dict[str, Any]:
    entry = {"item": scored.item, "score": scored.score}
    return entry | {"objectives": scored.objectives} if scored.objectives else entry
