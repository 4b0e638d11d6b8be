"""Gets Flink and Beam's job server through Maven, once."""

import hashlib
import logging
import os
import shutil
import subprocess
from pathlib import Path

from filelock import FileLock

from pipeline.errors import DinflowError

log = logging.getLogger(__name__)
_POM = Path(__file__).with_name("pom.xml")


def jar_folder() -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "dinflow")
    folder = cache / f"flink-{hashlib.sha256(_POM.read_bytes()).hexdigest()[:12]}"
    cache.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            _fetch(folder.with_suffix(".partial")).rename(folder)
    return folder


def require(program: str, package: str) -> None:
    if not shutil.which(program):
        raise DinflowError(f"--flink needs the program `{program}`. Install {package}.")


def _fetch(draft: Path) -> Path:
    require("mvn", "Maven")
    log.info("Fetching Flink through Maven (160 MB, once)")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir()
    shutil.copy(_POM, draft)  # Maven writes beside it
    command = ["mvn", "--quiet", "--batch-mode", "dependency:copy-dependencies"]
    done = subprocess.run(
        [*command, "-DoutputDirectory=."], cwd=draft, capture_output=True, text=True
    )
    if done.returncode:
        raise DinflowError(f"Maven could not fetch Flink:\n{(done.stdout + done.stderr)[:1000]}")
    return draft
