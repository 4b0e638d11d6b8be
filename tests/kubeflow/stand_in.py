"""Kubeflow's v2beta1 API, as far as `submit` uses it.

Bodies are checked against kfp_server_api's models, which are generated from the API's OpenAPI
file, and specs against kfp's protos.
"""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit

import kfp_server_api as api
from google.protobuf.json_format import ParseDict
from kfp.kubernetes.kubernetes_executor_config_pb2 import KubernetesExecutorConfig
from kfp.pipeline_spec import pipeline_spec_pb2 as protos

_KINDS = {  # by path: the model, its id, and its list's key
    "experiments": ("V2beta1Experiment", "experiment_id", "experiments"),
    "runs": ("V2beta1Run", "run_id", "runs"),
    "recurringruns": ("V2beta1RecurringRun", "recurring_run_id", "recurringRuns"),
}


def parse_strictly(pipeline_spec: dict, platform_spec: dict) -> None:
    """Some parts are free-form Structs in the outer protos, so they are parsed again."""
    assert ParseDict(pipeline_spec, protos.PipelineSpec()).schema_version == "2.1.0"
    ParseDict(pipeline_spec["deploymentSpec"], protos.PipelineDeploymentConfig())
    ParseDict(platform_spec, protos.PlatformSpec())
    for executor in platform_spec["platforms"]["kubernetes"]["deploymentSpec"][
        "executors"
    ].values():
        ParseDict(executor, KubernetesExecutorConfig())


def _check(value, type_name: str) -> None:
    if plain := {"str": str | int, "bool": bool}.get(type_name):  # an int64 is typed as str
        assert isinstance(value, plain), f"{value!r} is not a {type_name}"
    elif model := getattr(api, type_name, None):
        if allowed := getattr(model, "allowable_values", None):
            assert value in allowed
            return
        types = {key: model.openapi_types[name] for name, key in model.attribute_map.items()}
        for key, inner in value.items():
            _check(inner, types[key])


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url, status = urlsplit(self.path), 200
        try:
            if self.headers["authorization"] != self.server.authorization:
                status, reply = 401, {"code": 16, "message": "Unauthenticated."}
            else:
                reply = self._answer(url.path.removeprefix("/apis/v2beta1/"), url.query)
        except Exception as error:
            status, reply = 400, {"code": 3, "message": repr(error)}
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    do_POST = do_GET

    def _answer(self, path: str, query: str) -> dict:
        if path == "healthz":
            return {"multi_user": False}
        kind, _, action = path.partition("/")
        (model, id_key, list_key), stored = _KINDS[kind], self.server.stored[kind]
        if action.endswith(":disable"):
            stored[int(action.removesuffix(":disable"))]["status"] = "DISABLED"
            return {}
        if self.command == "GET":
            return _page(stored, dict(parse_qsl(query)), list_key)
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        _check(body, model)
        assert body["display_name"]
        if kind != "experiments":
            assert int(body["experiment_id"]) < len(self.server.stored["experiments"])
            parse_strictly(**body["pipeline_spec"])
            declared = body["pipeline_spec"]["pipeline_spec"]["root"]["inputDefinitions"]
            assert body["runtime_config"]["parameters"].keys() <= declared["parameters"].keys()
        if kind == "recurringruns":
            assert 1 <= int(body["max_concurrency"]) <= 10
            body["status"] = f"{body['mode']}D"
        stored.append(body | {id_key: str(len(stored))})
        return stored[-1]


def _page(stored: list[dict], query: dict[str, str], list_key: str) -> dict:
    """One entry at a time, so that a client must follow the tokens."""
    rules = json.loads(query.get("filter", "{}")).get("predicates", [])
    wanted = {rule["key"]: rule["stringValue"] for rule in rules}
    wanted |= {key: query[key] for key in ("experiment_id", "namespace") if key in query}
    found = [each for each in stored if all(each.get(k) == v for k, v in wanted.items())]
    start = int(query.get("page_token", 0))
    more = {"next_page_token": str(start + 1)} if start + 1 < len(found) else {}
    return {list_key: found[start : start + 1], "total_size": len(found), **more}


@contextmanager
def kubeflow_api(token: str | None = None):
    with HTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.stored = {kind: [] for kind in _KINDS}
        server.authorization = token and f"Bearer {token}"
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
