import json
import os
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
import yaml

from tests.kubeflow.servers import kube_apiserver

MANIFESTS = Path(__file__).parents[2] / "kubeflow/manifests"


@pytest.mark.manifests
def test_a_real_api_server_accepts_them(tmp_path):
    with kube_apiserver(tmp_path) as kubectl:

        def call(*arguments, text=None):
            return subprocess.run(
                [*kubectl, *arguments], input=text, text=True, capture_output=True
            )

        assert call("create", "namespace", "kubeflow").returncode == 0
        call("label", "namespace", "kubeflow", "pod-security.kubernetes.io/warn=baseline")
        built = call("kustomize", MANIFESTS).stdout
        apply = ["apply", "--server-side", "--validate=strict", "--warnings-as-errors", "-f", "-"]
        applied = call(*apply, text=built)
        assert applied.returncode == 0, applied.stderr
        assert len(applied.stdout.splitlines()) == 11
        assert call(*apply, text=built.replace("readinessProbe", "readyProbe")).returncode


@pytest.mark.parametrize(
    ("states", "ready"), [(["LOADING"], False), (["END"], False), (["END", "AVAILABLE"], True)]
)
def test_the_readiness_probe_reads_the_state(states, ready):
    class Status(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            if self.path == "/v1/models/shop":
                reply = {"model_version_status": [{"state": state} for state in states]}
                self.wfile.write(json.dumps(reply, indent=1).encode())

    _, deployment = yaml.safe_load_all((MANIFESTS / "serving.yaml").read_text())
    [container] = deployment["spec"]["template"]["spec"]["containers"]
    with HTTPServer(("127.0.0.1", 0), Status) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        command = container["readinessProbe"]["exec"]["command"]
        command = [part.replace("8501", str(server.server_port)) for part in command]
        probe = subprocess.run(command, env=os.environ | {"MODEL_NAME": "shop"}, timeout=10)
    assert (probe.returncode == 0) == ready
