"""Gives a new config a name that no config with another log has in its work folder."""

import re
from itertools import count
from pathlib import Path

from pipeline.config import Config, load_config
from pipeline.onboarding.writing import inline
from pipeline.runners.ownership import others_in_folder


def with_own_name(text: str, config_path: Path) -> str:
    """`text` is what `config_path` holds."""
    config = load_config(config_path)
    if not _is_taken(config):
        return text
    stem = re.sub(r"[^A-Za-z0-9]+", "-", config_path.stem)[:20]
    names = (f"{config.name[:30]}-{stem}" + (f"-{n}" if n > 1 else "") for n in count(1))
    name = next(name for name in names if not _is_taken(config.changed({"name": name})))
    return re.sub(r"(?m)^name: .*", f"name: {inline(name)}", text, count=1)


def _is_taken(config: Config) -> bool:
    log = config.data.impressions.path
    return any(other.data.impressions.path != log for other in others_in_folder(config))
