"""Loading a config, and the messages for its mistakes."""

import re
import subprocess
import sys

import pytest

from pipeline import fingerprints
from pipeline.config import Config, load_config
from pipeline.errors import ConfigError

SMALLEST = """\
name: shop
data:
  impressions: logs/*.csv
  columns: {user: u, item: i, time: t, label: y}
"""


@pytest.fixture
def load(tmp_path):
    def load_with(extra=""):
        (tmp_path / "shop.yaml").write_text(SMALLEST + extra)
        return load_config(tmp_path / "shop.yaml")

    return load_with


def test_paths_are_relative_to_the_file(load, tmp_path):
    config = load()
    assert config.data.impressions.path == f"{tmp_path}/logs/*.csv"
    assert config.serving_dir == tmp_path / "runs/serving/shop"


def test_a_config_survives_json(load):
    config = load("  split: {train: 2026-01-05, validation: 0.2, test: 36h}\n  history_delay: 1.5s")
    assert Config.model_validate_json(config.model_dump_json()) == config


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ("modle: {}", "unknown key modle. Did you mean model?"),
        ("model: {head: 2}", "unknown key model.head. Did you mean heads?"),
        ("history_delay: 5s", "Did you mean data.history_delay?"),
        ("features: {tag: {of: item, seperator: ','}}", "Did you mean separator?"),
        ("model: {kind: dnn}", "model.kind is 'dnn'"),
        ("model: {kind: bst, history_length: 500}", "history_length of at most 200"),
        ("model: {heads: 5}", "5 does not divide the width of an event, 16 (item 16)"),
        ("  session_gap: 30", "data.session_gap is 30: expected a duration with its unit"),
        ("  split: {test: 10}", "data.split.test is 10: expected a share"),
        ("features: {y: {of: context}}", "features.y is the label"),
        ("features: {time: {of: context}}", "add `column: time`"),
        ("features: {history_size: {of: user}}", "add `column: history_size`"),
        ("gate: {beat_baseline: true}", "needs data.columns.baseline"),
        ("tuning: {space: {model.dropout: [2]}}", "model.dropout is 2"),
        ("tuning: {space: {data.max_events: [2]}}", "'data.max_events' cannot be tuned"),
        ("model: [", "is not valid YAML"),
    ],
)
def test_a_mistake_names_the_file_the_key_and_the_value(load, extra, message):
    with pytest.raises(ConfigError, match=f"(?s)shop.yaml.*{re.escape(message)}"):
        load(extra)


def test_paper_sets_only_what_is_not_set_and_follows_the_kind(load):
    config = load("model: {kind: dsin, paper: true, match: true}")
    assert (config.model.activation, config.model.event_age) == ("relu", False)
    din = config.changed({"model.kind": "din"}).model
    assert (din.activation, din.event_age, din.match) == ("dice", False, True)


@pytest.mark.parametrize(
    ("change", "stages"),
    [
        ({"gate.tolerance": 0.1, "retention.runs": 9}, ""),
        ({"training.epochs": 3, "seed": 5, "features.tag.embedding": 8}, "trainer"),
        ({"model.min_count": 5}, "transform trainer"),
        ({"data.max_events": 20}, "ingestion transform trainer"),
    ],
)
def test_a_change_reaches_only_the_stages_that_it_affects(load, change, stages):
    before = load("features: {tag: {of: item}}")
    after = before.changed(change)
    settings = {
        s: getattr(fingerprints, f"{s}_settings") for s in ("ingestion", "transform", "trainer")
    }
    assert [stage for stage, of in settings.items() if of(before) != of(after)] == stages.split()


def test_the_command_line_starts_without_the_frameworks():
    heavy = "{'tensorflow', 'apache_beam', 'keras', 'tfx', 'polars', 'numpy'}"
    script = f"import sys, pipeline.cli.app; print(sorted({heavy} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"
