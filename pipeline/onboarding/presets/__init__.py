"""Configs for public data sets, as their owners publish them.

A preset is a config in which `<pattern|pattern>` stands for the files that match first.
"""

import re
from importlib.resources import files
from pathlib import Path

from pipeline.errors import ConfigError
from pipeline.onboarding.writing import Proposal, inline, relative_path


def preset_names() -> list[str]:
    names = (file.name for file in files(__name__).iterdir())
    return sorted(name.removesuffix(".yaml") for name in names if name.endswith(".yaml"))


def preset_config(name: str, folder: str | Path, config_path: Path) -> Proposal:
    if name not in preset_names():
        raise ConfigError(f"--preset is {name!r}; the presets are {', '.join(preset_names())}.")
    folder = Path(folder).parent if Path(folder).is_file() else Path(folder)

    def locate(placeholder: re.Match[str]) -> str:
        patterns = placeholder[1].split("|")
        for pattern in patterns:
            # Archives often unpack into a folder of their own.
            for depth in ("", "*/", "*/*/"):
                found = sorted(folder.glob(depth + pattern))
                if found := [
                    f for f in found if f.is_file() and not {".zip", ".tar"} & {*f.suffixes}
                ]:
                    path = found[0] if len(found) == 1 else found[0].parent / pattern
                    return inline(relative_path(str(path), config_path))
        raise ConfigError(
            f"The {name} preset needs {' or '.join(patterns)}, unpacked, in {folder}."
        )

    template = files(__name__).joinpath(f"{name}.yaml").read_text(encoding="utf-8")
    return Proposal(re.sub(r"<(\S+)>", locate, template), [])
