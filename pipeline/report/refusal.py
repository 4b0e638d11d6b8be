"""The report of a run that the data gate stopped: its verdict, its data and the earlier runs."""

from pipeline.config import Config
from pipeline.ingestion.summary import Summary
from pipeline.registry import lineage, versions
from pipeline.report.outcome import Outcome, earlier_outcomes, prune_reports, reports_dir
from pipeline.report.publishing import publish


def report_refusal(config: Config, reason: str) -> Outcome:
    [steps] = lineage.recent_runs(config, 1)
    earlier, live = earlier_outcomes(config), versions.live_version(config)
    outcome = Outcome(
        status="rejected", reason=reason, finished=versions.now(), seconds=lineage.seconds(steps)
    )

    def draw() -> str:
        from pipeline.report.page import render_refusal

        data = Summary.read(steps["ClickLogExampleGen"].outputs["summary"])
        return render_refusal(config, outcome, data, earlier, live.number if live else None)

    outcome = publish(outcome, draw, reports_dir(config))
    prune_reports(config)
    return outcome
