"""Turns the config that runs here into the one that the cluster's tasks read."""

import re
from pathlib import Path

from pipeline.config import Config
from pipeline.errors import ConfigError

_CREDENTIAL = re.compile(r"secret|password|token|connection_string", re.IGNORECASE)


def on_cluster(config: Config, folder: Path) -> Config:
    """`folder` holds the config file. On the cluster, the volume takes its place."""
    cluster = config.cluster
    changes: dict[str, object] = {
        key: _on_volume(key, path, folder, Path(cluster.mount))
        for key, path in (config.source_paths | {"workdir": config.workdir}).items()
    }
    beam, storage = cluster.beam or config.beam, cluster.storage or config.storage
    for flag in (arg.partition("=")[0] for arg in beam.args if arg.startswith("--")):
        if _CREDENTIAL.search(flag):
            raise ConfigError(
                f"The Beam option {flag} would put a credential into the pipeline's spec. "
                "Pass it as an environment variable, through cluster.secrets."
            )
    return config.changed(changes | {"beam": beam.model_dump(), "storage": storage.model_dump()})


def _on_volume(key: str, path: str, folder: Path, mount: Path) -> str:
    if "://" in path or Path(path).is_relative_to(mount):
        return path
    if Path(path).is_relative_to(folder):
        return str(mount / Path(path).relative_to(folder))
    raise ConfigError(
        f"{key} is {path}, which the cluster's tasks cannot see. Give a path inside the config "
        f"file's folder, a path under cluster.mount ({mount}), or a URL."
    )
