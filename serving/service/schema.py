"""The OpenAPI description of the service's own routes, with one config's features."""

from typing import Any

from serving.service.settings import MAX_EVENTS_AT_ONCE, SHOWN, Settings

Schema = dict[str, Any]
_ID: Schema = {"type": ["string", "integer"]}
_TIME: Schema = {"type": ["integer", "string"], "description": "Unix milliseconds, or ISO 8601"}
_VALUE: Schema = {"type": ["string", "number", "array", "null"]}
_REFUSALS = {
    "400": "The body does not fit",
    "401": "The token is missing or wrong",
    "413": "The body is too large",
    "429": "The queue is full",
    "503": "The model server or, for events, the store is down",
}


def rank_route(settings: Settings) -> Schema:
    of_items = dict.fromkeys(settings.item_features, _VALUE)
    context = dict.fromkeys(settings.context_features, _VALUE)
    event = _object({"time": _TIME, **dict.fromkeys(settings.event_fields, _ID)}, of_items)
    candidate = {"anyOf": [_ID, _object({"item": _ID}, context | of_items)]}
    body = _object(
        {"user": _or_null(_ID), "candidates": _list(candidate, minItems=1)},
        {"time": _TIME, "history": _list(event)}
        | dict.fromkeys(settings.user_features, _VALUE)
        | context,
    )
    body["examples"] = [{"user": "u1", "candidates": ["i1", "i2"], **dict.fromkeys(context)}]
    number = {"type": "number"}
    chances = {"type": "object", "additionalProperties": number}
    entry = _object({"item": {"type": "string"}, "score": number}, {"objectives": chances})
    reply = {"version": {"type": "integer"}, "ranking": _list(entry), "request": {"type": "string"}}
    reply["history"] = {"enum": ["store", "request", "unavailable"]}
    return _route(body, _object(reply), "The candidates, best first")


def events_route(settings: Settings) -> Schema:
    kind = {"type": "string"} if settings.has_behaviors else {"enum": [SHOWN, *settings.objectives]}
    optional = dict.fromkeys(("item", *settings.event_fields), _ID)
    optional |= {"kind": kind, "request": _ID, "position": {"type": "integer", "minimum": 0}}
    needed = {"user": _or_null(_ID), "time": _TIME}
    if "item" in settings.event_fields:
        needed["item"] = _ID
    body = _list(_object(needed, optional), maxItems=MAX_EVENTS_AT_ONCE)
    body["examples"] = [[{"user": "u1", "item": "i1", "time": 1767225600000}]]
    reply = {"accepted": {"type": "integer"}, "unlogged": _list({"type": "integer"})}
    return _route(body, _object(reply), "The events are stored")


def _route(body: Schema, reply: Schema, description: str) -> Schema:
    error = _json(_object({"error": {"type": "string"}}))
    refusals = {status: {"description": why, **error} for status, why in _REFUSALS.items()}
    return {
        "requestBody": {"required": True, **_json(body)},
        "responses": {"200": {"description": description, **_json(reply)}, **refusals},
    }


def _json(schema: Schema) -> Schema:
    return {"content": {"application/json": {"schema": schema}}}


def _object(needed: Schema, optional: Schema | None = None) -> Schema:
    properties = {"properties": needed | (optional or {}), "additionalProperties": False}
    return {"type": "object", "required": list(needed), **properties}


def _list(items: Schema, **limits: int) -> Schema:
    return {"type": "array", "items": items, **limits}


def _or_null(schema: Schema) -> Schema:
    return schema | {"type": [*schema["type"], "null"]}
