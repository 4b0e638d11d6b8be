"""Writes a run's outcome and its page, so that trouble with the page never hides the outcome."""

import logging
import traceback
from collections.abc import Callable
from datetime import UTC, datetime
from html import escape
from pathlib import Path

from pipeline.report.outcome import OUTCOME_FILE, REPORT_NAME, Outcome
from pipeline.storage import replace_file, write_file

PAGE_FILE = "report.html"
log = logging.getLogger(__name__)


def publish(
    outcome: Outcome, draw: Callable[[], str], folder: Path, artifact_uri: str | None = None
) -> Outcome:
    """Writes both into the reports folder and into the artifact. The result names the page."""
    finished = datetime.fromtimestamp(outcome.finished / 1000, UTC)
    page = folder / f"{finished:{REPORT_NAME}}.html"

    def write(text: str, file: Path, name_in_artifact: str) -> None:
        if artifact_uri:
            write_file(artifact_uri, name_in_artifact, text.encode())
        replace_file(file, text)

    def record(outcome: Outcome) -> Outcome:
        write(outcome.model_dump_json(indent=1), page.with_suffix(".json"), OUTCOME_FILE)
        return outcome

    record(outcome)  # first, in case the process dies while it draws
    try:
        write(_drawn_or_plain(outcome, draw), page, PAGE_FILE)
    except OSError as error:
        log.warning("The report could not be written: %s.", error)
        return outcome
    return record(outcome.model_copy(update={"report": str(page)}))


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
