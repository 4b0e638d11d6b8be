"""Runs the named benchmarks, and prints their tables in Markdown."""

import argparse
import importlib
import os
from pathlib import Path

from benchmarks.harness import Setup
from pipeline.cli.terminal import framework_logs
from serving.memory import own_the_process

SPEED = {
    "models": "models",
    "tables": "models",
    "histories": "histories",
    "preparation": "stages",
    "evaluation": "stages",
    "commands": "commands",
    "releases": "releases",
    "inputs": "releases",
    "warm": "warm",
    "scale": "scale",
    "memory": "memory",
    "routes": "routes",
    "filling": "filling",
    "batch": "batch",
}
QUALITY = dict.fromkeys(("quality", "shops", "race", "sequences"), "quality")
QUALITY |= {"ablation": "ablation", "daily": "daily", "week": "week"}
QUALITY |= dict.fromkeys(("joint", "purchases", "positions", "vectors"), "objectives")
MODULES = SPEED | QUALITY | {"gpu_cases": "gpu.cases"}

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument(
    "names", nargs="*", help=f"any of {', '.join(MODULES)}; by default all on speed"
)
parser.add_argument("--folder", type=Path, default=Path("runs/benchmarks"))
parser.add_argument("--peers", type=Path, default=Path("benchmarks/.peers"))
parser.add_argument("--log", type=Path, action="append", default=[], help="a real log's config")
options = parser.parse_args()
if unknown := set(options.names) - set(MODULES):
    parser.error(f"unknown benchmark {unknown.pop()}")

own_the_process()
setup = Setup(options.folder.absolute(), options.peers, options.log)
with framework_logs(setup.folder / "benchmarks.log"):
    for name in options.names or SPEED:
        getattr(importlib.import_module(f"benchmarks.{MODULES[name]}"), name)(setup)
os._exit(0)
