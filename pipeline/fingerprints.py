"""What each stage depends on, so that a change reruns just what it affects.

TFX's cache sees a component's parameters, but not its code or its input files.
"""

import hashlib
import json
import re
import uuid
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from pipeline.config import Config

_ROOT, _PACKAGES = Path(__file__).parents[1], ("pipeline", "serving")
_LIBRARIES = ("tfx", "tensorflow", "keras", "polars")
_ENTRY_POINTS = {
    "ingestion": "pipeline.components.example_gen",
    "statistics": "pipeline.components.statistics_gen",
    "transform": "pipeline.components.transform",
    "trainer": "pipeline.trainer.tuning",  # which imports the Trainer's own function
    "evaluator": "pipeline.components.evaluator",
}
_IMPORT = re.compile(r"^ *(?:from (\S+) )?import (\([^)]*\)|.*)", re.MULTILINE)
_NO_WEIGHTS = {"objectives": {"__all__": {"weight"}}}  # which are set after training


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def code_fingerprint(stage: str) -> str:
    sources = [file.read_text("utf-8") for file in source_files(_ENTRY_POINTS[stage])]
    return digest(sources, [version(name) for name in _LIBRARIES])


def trainer_fingerprint(config: Config) -> str:
    """Of the Trainer's code, and of the whole package of each interest that is the user's own."""
    tuned = config.tuning.space.get("model.kind", []) if config.tuning else []
    packages = {kind.partition(".")[0] for kind in (config.model.kind, *tuned) if "." in kind}
    return digest(code_fingerprint("trainer"), *map(_package_sources, sorted(packages)))


def _package_sources(package: str) -> list[str]:
    spec = None if package == "__main__" else find_spec(package)
    if spec is None:  # a notebook's code cannot be read, so nothing trained by it is reused
        return [uuid.uuid4().hex]
    folders = map(Path, spec.submodule_search_locations or [])
    files = sorted(file for folder in folders for file in folder.rglob("*.py"))
    return [
        file.read_bytes().hex() for file in files or [Path(spec.origin or "")] if file.is_file()
    ]


@cache
def source_files(module: str) -> list[Path]:
    """The files of a module and of all the project's modules that it imports, however deeply."""
    found: set[Path] = set()
    waiting = [module]
    while waiting:
        path = _ROOT.joinpath(*waiting.pop().split("."))
        for file in {path.with_suffix(".py"), path / "__init__.py"} - found:
            if file.is_file():
                found.add(file)
                waiting += _imports(file)
    return sorted(found)


@cache
def _imports(file: Path) -> list[str]:
    """Each name that could be a module."""
    names = []
    for module, imported in _IMPORT.findall(file.read_text("utf-8")):
        names += [module, *(f"{module}.{n}".lstrip(".") for n in re.findall(r"[\w.]+", imported))]
    return [name for name in names if name.partition(".")[0] in _PACKAGES]


def ingestion_settings(config: Config) -> dict[str, Any]:
    """A valid config with only what shapes the blocks."""
    settings = config.model_dump(
        mode="json",
        include={"name", "data", "objectives", "features"}
        | ({"seed"} if config.data.negatives else set()),
        exclude={"features": {"__all__": {"embedding"}}, **_NO_WEIGHTS},
    )
    return settings | {"model": {"kind": "base"}, "gate": {"slices": config.slice_columns}}


def transform_settings(config: Config) -> dict[str, Any]:
    model = {"kind": "base", "min_count": config.model.min_count}
    return ingestion_settings(config) | {"model": model}


def trainer_settings(config: Config) -> dict[str, Any]:
    sections = {"name", "seed", "data", "objectives", "features", "model", "training", "tuning"}
    return config.model_dump(mode="json", include=sections, exclude=_NO_WEIGHTS)


def model_fingerprint(config: Config, data_fingerprint: str) -> str:
    """Equal for runs that would serve the same model."""
    weights = [objective.weight for objective in config.objectives.values()]
    return digest(training_fingerprint(config, data_fingerprint), weights)


def training_fingerprint(config: Config, data_fingerprint: str) -> str:
    """Equal for runs that would train the same model, wherever the files lie."""
    settings = trainer_settings(config.changed(dict.fromkeys(config.source_paths, "")))
    code = [
        code_fingerprint("ingestion"),
        code_fingerprint("transform"),
        trainer_fingerprint(config),
    ]
    return digest(
        data_fingerprint, settings, config.history_features, list(config.objectives), code
    )
