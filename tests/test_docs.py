"""The manual stays true to the schema, the commands and itself."""

import re
import runpy

import pytest
import typer
import yaml

from pipeline.cli.app import app
from pipeline.config import Config
from pipeline.simulator import SHOP_CONFIG
from tests.manual import ROOT, blocks, commands

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def merged(base, change):
    if not (isinstance(base, dict) and isinstance(change, dict)):
        return change
    return base | {key: merged(base.get(key), value) for key, value in change.items()}


def test_the_config_reference_is_current():
    written = runpy.run_path(ROOT / "docs/write_config_reference.py")["reference"]()
    assert (ROOT / "docs/config.md").read_text() == written


@each_page
def test_configs_are_valid(page):
    for block in blocks(page, "yaml"):
        tree = yaml.safe_load(block)
        Config.model_validate(tree if "name" in tree else merged(yaml.safe_load(SHOP_CONFIG), tree))


@each_page
def test_commands_parse(page):
    for words in commands(page):
        command = typer.main.get_command(app)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        command.make_context("dinflow", words)


@each_page
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists(), target
