"""The version folders under a model's base path, and what lies where in one."""

import re
from pathlib import Path

EXTRAS = "assets.extra"  # TensorFlow Serving reads only the warm-up requests from this folder
WARMUP_FILE = Path(EXTRAS, "tf_serving_warmup_requests")
_INTEGER = re.compile(r"\s*[+-]?[0-9]+\s*", re.ASCII)
OUT_OF_SERVICE = re.compile(r"(staged|rolled-back)-([0-9]+)")  # a server ignores such names


def version_paths(base: Path) -> dict[int, Path]:
    """Each version and its folder, ascending.

    As in TensorFlow Serving, any child whose name is an int64 counts, whatever it holds.
    """
    try:
        children = sorted(base.iterdir())
    except (FileNotFoundError, NotADirectoryError):
        return {}
    paths = {int(child.name): child for child in children if _INTEGER.fullmatch(child.name)}
    return {number: paths[number] for number in sorted(paths) if -(2**63) <= number < 2**63}


def out_of_service_paths(base: Path) -> dict[int, Path]:
    matches = (OUT_OF_SERVICE.fullmatch(child.name) for child in sorted(base.glob("*-*")))
    return {int(match[2]): base / match[0] for match in matches if match}
