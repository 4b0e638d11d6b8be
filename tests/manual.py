"""The examples in the README and the guides."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def commands(page):
    """The arguments of each `dinflow` command."""
    script = "".join(blocks(page, "sh")).replace("\\\n", " ")
    lines = re.findall(r"^dinflow (.*)", script, re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines]
