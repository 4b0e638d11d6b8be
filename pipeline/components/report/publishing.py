"""Writes a run's outcome and its page, so that trouble with the page never hides the outcome."""

import logging
import traceback
from collections.abc import Callable
from datetime import UTC, datetime
from html import escape
from pathlib import Path

from tfx.dsl.io import fileio

from pipeline.components.report.outcome import OUTCOME_FILE, Outcome

PAGE_FILE = "report.html"
log = logging.getLogger(__name__)


def publish(outcome: Outcome, draw: Callable[[], str], folder: Path, artifact_uri: str) -> None:
    """Writes both into the reports folder and into the artifact."""
    finished = datetime.fromtimestamp(outcome.finished / 1000, UTC)
    page = folder / f"{finished:%Y-%m-%dT%H%M%S}.html"

    def write(text: str, file: Path, name_in_artifact: str) -> None:
        with fileio.open(f"{artifact_uri}/{name_in_artifact}", "wb") as copy:
            copy.write(text.encode())
        partial = file.with_suffix(".partial")
        partial.write_text(text, "utf-8")
        partial.replace(file)

    def record(outcome: Outcome) -> None:
        write(outcome.model_dump_json(indent=1), page.with_suffix(".json"), OUTCOME_FILE)

    folder.mkdir(parents=True, exist_ok=True)
    record(outcome)  # first, in case the process dies while it draws
    try:
        write(_drawn_or_plain(outcome, draw), page, PAGE_FILE)
    except OSError as error:
        log.warning("The report could not be written: %s.", error)
    else:
        record(outcome.model_copy(update={"report": str(page)}))


def _drawn_or_plain(outcome: Outcome, draw: Callable[[], str]) -> str:
    try:
        return draw()
    except Exception as error:
        traceback.print_exc()
        log.warning("The report holds only the verdict: %s while drawing.", type(error).__name__)
        return (
            '<!doctype html><html lang="en"><meta charset="utf-8">'
            f"<title>{outcome.headline}</title>"
            f"<h1>{outcome.headline}</h1><p>{escape(outcome.reason)}</p>"
            f"<p>The rest of this report could not be drawn: {escape(repr(error))}. "
            "The run's log has the trace.</p></html>"
        )
