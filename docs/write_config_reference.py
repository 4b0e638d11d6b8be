"""Writes config.md from the schema. Run it after changing a setting."""

import json
from collections.abc import Iterator
from pathlib import Path

from pydantic_core import to_jsonable_python

from pipeline.config import Config
from pipeline.config.loading import nested_section
from pipeline.config.values import Section

_INTRODUCTION = """\
# Config reference

One YAML file. Paths are relative to it, and an unknown key is an error. A duration has a unit:
`500ms`, `5s`, `30m`, `12h`, `7d` or `2w`. This page is generated from the schema.
"""


def reference() -> str:
    return _INTRODUCTION + "".join(_tables(Config, "", set()))


def _tables(section: type[Section], path: str, described: set[type]) -> Iterator[str]:
    """A section that several keys take is described under the first of them."""
    described.add(section)
    yield f"\n## {f'`{path}`' if path else 'Top level'}\n\n{section.__doc__}\n\n"
    yield "| Key | Default | Meaning |\n|---|---|---|\n"
    schema = section.model_json_schema(mode="serialization")["properties"]
    nested = {}
    for name, field in section.model_fields.items():
        if inner := nested_section(field.annotation):
            nested[f"{path}.{name}".lstrip(".")] = inner
        default = schema[name].get("default")
        shown = "" if inner or default is None else f"`{json.dumps(to_jsonable_python(default))}`"
        meaning = " ".join((field.description or (inner and inner.__doc__) or "").split())
        if choices := schema[name].get("enum"):
            meaning += f" One of {', '.join(f'`{choice}`' for choice in choices)}."
        shown = "required" if field.is_required() else shown.replace('"', "")
        yield f"| `{name}` | {shown} | {meaning} |\n"
    for key, inner in nested.items():
        if inner not in described:
            yield from _tables(inner, key, described)


if __name__ == "__main__":
    Path(__file__).with_name("config.md").write_text(reference(), "utf-8")
