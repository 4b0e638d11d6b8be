"""The Trainer's peak memory, as the log grows over the same users and items."""

import json
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

from benchmarks.harness import Setup, print_table
from benchmarks.logs import write_reference_log
from pipeline.config import Config
from pipeline.runners.local import prepared
from serving.memory import own_the_process

_USERS = 50_000


def memory(setup: Setup) -> None:
    rows = []
    for impressions in (2_000_000, 20_000_000):
        per_user = impressions // _USERS
        config = write_reference_log(
            setup.folder / f"{impressions}-{per_user}", impressions, per_user
        )
        peak = trainers_peak_gib(config.changed({"model.kind": "dsin"}))
        rows.append([f"{impressions:,}", f"{peak:.2f}"])
    print_table("An epoch of DSIN and its export", ["Impressions", "Peak, GiB"], rows)


def trainers_peak_gib(config: Config) -> float:
    cold_start = {"code": "", "fingerprint": "new", "live_dir": "", "live_fingerprint": ""}
    with prepared(config, "Transform") as steps:
        arguments = {
            "custom_config": {"config": config.model_dump_json(), **cold_start},
            "train_files": [f"{steps['ClickLogExampleGen'].outputs['examples']}/Split-train"],
            "transform_graph_path": steps["Transform"].outputs["transform_graph"],
        }
    command = [sys.executable, "-m", "benchmarks.memory", json.dumps(arguments)]
    return int(subprocess.check_output(command)) / 2**20


def _train(arguments: dict) -> None:
    """In a process of its own, as on a cluster."""
    from pipeline.trainer.run import run_fn

    own_the_process()
    with TemporaryDirectory() as folder:
        folders = {"serving_model_dir": f"{folder}/model", "model_run_dir": f"{folder}/logs"}
        run_fn(SimpleNamespace(hyperparameters=None, **folders, **arguments))
    # In KiB. `ru_maxrss` would count the parent's memory too.
    print(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])


if __name__ == "__main__":
    _train(json.loads(sys.argv[1]))
