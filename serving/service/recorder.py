"""`POST /v1/events`: keeps histories current, and logs what was shown and what came of it."""

import json
from collections import defaultdict
from contextlib import nullcontext
from functools import cache
from typing import Any

from serving.encoding import is_one_each
from serving.request import RankingRequest
from serving.service.events import Posted, is_plausible, read_events
from serving.service.journal import Journal, Record, locked
from serving.service.ranker import REMEMBERED_FOR, Ranked, Ranker
from serving.service.settings import CLICK, SHOWN, SKIP
from serving.store.base import Event, Profile


class Recorder:
    def __init__(self, ranker: Ranker) -> None:
        self._ranker, self._settings, self._store = ranker, ranker.settings, ranker.store
        self._journal = Journal(self._settings.journal) if self._settings.journal else None

    def record(self, body: bytes) -> dict[str, Any]:
        """Sending the same events again, after a failure or not, changes nothing."""
        events, folder = read_events(body, self._settings), self._settings.journal
        with locked(folder) if folder else nullcontext():
            kept = {n: e for n, e in enumerate(events) if e.user not in self._ranker.forgotten}
            records = self._records(kept) if self._journal else {}
            profiles = defaultdict[str, Profile](Profile)
            for event in _as_logged(kept, records) if self._journal else kept.values():
                if not self._settings.is_logged_out(event.user) and (
                    own := self._in_history(event)
                ):
                    profiles[event.user].events.append(own)
            self._store.add(profiles)
            if self._journal:
                self._journal.append(records.values())
        unlogged = [place for place in kept if place not in records] if self._journal else []
        return {"accepted": len(events), "unlogged": unlogged}

    def _in_history(self, event: Posted) -> Event | None:
        settings, kind, time = self._settings, event.kind, event.time
        if kind == SHOWN:
            if not settings.has_skips:
                return None
            kind = SKIP
        elif not settings.has_behaviors:
            if kind != settings.objectives[0]:
                return None
            kind, time = CLICK, self._first_time(event)
        values = {"item": event.item, "kind": kind, **event.fields}
        return {"time": time, **{name: values[name] for name in settings.event_fields}}

    def _first_time(self, event: Posted) -> int:
        """As in training, an impression's second click is no event."""
        if not event.request:
            return event.time
        name, time = f"{event.request}/{event.item}", b"%d" % event.time
        return int(self._store.note(event.user, name, time, REMEMBERED_FOR))

    def _records(self, events: dict[int, Posted]) -> dict[int, Record]:
        """A shown event has one only if its request is remembered, with that candidate."""

        @cache
        def impressions(user: str, request_id: str) -> dict[str, Record]:
            recalled = request_id.isalnum() and self._ranker.recall(user, request_id)
            return self._impressions(*recalled) if recalled else {}

        records = {}
        for place, event in events.items():
            record = {name: getattr(event, name) for name in ("kind", "user", "item", "time")}
            record["request"] = event.request or None
            if event.kind != SHOWN:
                records[place] = record | _as_features(event.fields)
            elif impression := impressions(event.user, event.request).get(event.item):
                records[place] = record | impression | {"position": event.position}
        return records

    def _impressions(self, ranked: Ranked, request: RankingRequest) -> dict[str, Record]:
        """By item, for each candidate."""
        if not is_plausible(request.time):
            return {}
        settings, shadow = self._settings, self._ranker.shadow_chances(ranked)
        shared = {"time": ranked.time, "version": ranked.version, "trial": ranked.trial}
        shared |= _as_features({name: request.further.get(name) for name in settings.user_features})
        impressions = {}
        for index, candidate in enumerate(request.candidates):
            item, own = candidate.item.strip(), candidate.further
            context = {
                name: self._context(request, name, index) for name in settings.context_features
            }
            score, chance = ranked.scores[item]
            impressions[item] = shared | _as_features(context | own)
            impressions[item] |= {
                "score": score,
                "chance": chance,
                "shadow_chance": shadow.get(item),
                "described": not own.keys().isdisjoint(settings.item_features),
            }
        return impressions

    def _context(self, request: RankingRequest, name: str, index: int) -> Any:
        value: Any = request.further.get(name)
        if is_one_each(value, name in self._settings.vectors):
            return value[index] if index < len(value) else None
        return value


def _as_logged(events: dict[int, Posted], records: dict[int, Record]) -> list[Posted]:
    """So that histories hold what training's will."""
    return [events[place]._replace(time=record["time"]) for place, record in records.items()]


def _as_features(values: dict[str, Any]) -> Record:
    """As text, which a run reads as it does a file's."""
    texts = {
        n: v if isinstance(v, str) else json.dumps(v) for n, v in values.items() if v is not None
    }
    return {f"feature/{n}": text.encode(errors="replace").decode() for n, text in texts.items()}
