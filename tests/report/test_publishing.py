"""The outcome survives whatever happens to the page."""

import subprocess
import sys

import pytest

from pipeline.report.outcome import Outcome
from pipeline.report.publishing import publish
from tests.report.made_up import MARKUP, outcome

NAME = "2026-01-01T000000"


def recorded(folder):
    files = (folder / "outcome.json", folder / "reports" / f"{NAME}.json")
    in_artifact, kept = (Outcome.model_validate_json(file.read_bytes()) for file in files)
    assert in_artifact == kept
    return kept


def failing(error):
    def draw():
        raise error

    return draw


def test_the_page_goes_to_the_reports_folder_and_the_artifact(tmp_path):
    publish(outcome(), lambda: "商品", tmp_path / "reports", str(tmp_path))
    page = tmp_path / "reports" / f"{NAME}.html"
    assert recorded(tmp_path) == outcome(report=str(page))
    assert page.read_text("utf-8") == (tmp_path / "report.html").read_text("utf-8") == "商品"


def test_a_page_that_cannot_be_drawn_still_gives_the_verdict(tmp_path):
    publish(outcome(reason=MARKUP), failing(KeyError(MARKUP)), tmp_path / "reports", str(tmp_path))
    page = (tmp_path / "report.html").read_text()
    assert recorded(tmp_path).version == 4
    assert "<h1>Pushed version 4</h1>" in page
    assert "KeyError" in page
    assert "<script" not in page


def test_a_page_that_cannot_be_written_is_not_pointed_to(tmp_path):
    (tmp_path / "reports" / f"{NAME}.html").mkdir(parents=True)
    publish(outcome(), lambda: "page", tmp_path / "reports", str(tmp_path))
    assert recorded(tmp_path) == outcome(report=None)


def test_the_outcome_is_recorded_before_drawing_starts(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        publish(outcome(), failing(KeyboardInterrupt()), tmp_path / "reports", str(tmp_path))
    assert recorded(tmp_path) == outcome(report=None)


def test_reading_an_outcome_loads_no_framework():
    code = "import sys, pipeline.report.outcome; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"matplotlib", "tensorflow", "tfx"} & set(loaded)
