"""What each stage depends on, so that a change reruns just what it affects.

TFX's cache sees a component's parameters, but not its code or its input files.
"""

import hashlib
import json
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pipeline.config import Config

_PACKAGE = Path(__file__).parent
_LIBRARIES = ("tfx", "tensorflow", "keras", "polars")
_CODE = {
    "ingestion": [
        "records.py",
        "config",
        "components/ingestion",
        "components/example_gen.py",
        "components/frames.py",
    ],
    "transform": ["records.py", "config", "transform"],
    "trainer": ["records.py", "config", "transform", "trainer", "metrics.py", "manifest.py"],
    "evaluator": ["metrics.py", "records.py", "config", "components"],
}


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def code_fingerprint(stage: str) -> str:
    paths = [_PACKAGE / name for name in _CODE[stage]]
    files = [f for path in paths for f in (sorted(path.rglob("*.py")) if path.is_dir() else [path])]
    return digest([file.read_text("utf-8") for file in files], [version(n) for n in _LIBRARIES])


def ingestion_settings(config: Config) -> dict[str, Any]:
    """A valid config with only what shapes the blocks."""
    settings = config.model_dump(
        mode="json",
        include={"name", "data", "features"} | ({"seed"} if config.data.negatives else set()),
        exclude={"features": {"__all__": {"embedding"}}},
    )
    return settings | {"model": {"kind": "base"}, "gate": {"slices": config.slice_columns}}


def transform_settings(config: Config) -> dict[str, Any]:
    model = {"kind": "base", "min_count": config.model.min_count}
    return ingestion_settings(config) | {"model": model}


def trainer_settings(config: Config) -> dict[str, Any]:
    sections = {"name", "seed", "data", "features", "model", "training", "tuning"}
    return config.model_dump(mode="json", include=sections)


def model_fingerprint(config: Config, data_fingerprint: str) -> str:
    """Equal for runs that would train the same model, wherever the files lie."""
    settings = trainer_settings(config)
    for role in config.data.sources:
        del settings["data"][role]["path"]
    return digest(data_fingerprint, settings, *map(code_fingerprint, ("ingestion", "trainer")))
