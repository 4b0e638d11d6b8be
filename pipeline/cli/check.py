"""`dinflow check`."""

from typing import TYPE_CHECKING

from rich.table import Table

from pipeline.cli.options import AsJson, ConfigFile, logged, print_json, readable_time
from pipeline.cli.terminal import progress_console, result_console
from pipeline.config import load_config
from pipeline.config.data import Data
from pipeline.config.values import MILLISECOND, spell_duration
from pipeline.errors import GateRefusal

if TYPE_CHECKING:
    from pipeline.ingestion.summary import Summary

_JSON_KEYS = {"impressions", "clicks", "users", "items", "first_time", "last_time", "skipped_rows"}


def check(config_file: ConfigFile, as_json: AsJson = False) -> None:
    """Read the data as a run would, and print what was understood. Trains nothing."""
    config = load_config(config_file)
    with logged(config, "check"):
        from pipeline.evaluation.data_gate.fitness import unfit
        from pipeline.runners.checking import check_data

        if not config.model.is_built_in:
            from pipeline.trainer.models.ranker import check_own_interest

            check_own_interest(config)
        summary = check_data(config)
    if as_json:
        print_json(summary.model_dump(include=_JSON_KEYS))
    else:
        _print_summary(summary)
        _print_outcomes(summary)
        _print_objectives(summary)
        _print_habits(summary, config.data)
    for note in summary.notes:
        progress_console.print(note, style="yellow")
    if reasons := [f"A run would be refused. {reason}" for reason in unfit(config, summary)]:
        raise GateRefusal("\n".join(reasons))


def _print_summary(summary: "Summary") -> None:
    result_console.print(
        f"{summary.impressions:,} impressions, {summary.clicks:,} clicks, {summary.users:,} users, "
        f"{summary.items:,} items, {summary.events:,} history events\n"
    )
    splits = Table("Split", "Impressions", "Click rate", "From (UTC)", "To", box=None)
    for name, split in summary.splits.items():
        rate = f"{split.clicks / split.impressions:.1%}" if split.impressions else ""
        times = map(readable_time, (split.first_time, split.last_time))
        splits.add_row(name, f"{split.impressions:,}", rate, *times)
    sources = Table("Source", "Files", "Rows read", "Used", "Set aside", box=None)
    for name, source in summary.sources.items():
        reasons = "\n".join(f"{count:,} {reason}" for reason, count in source.set_aside.items())
        counts = (source.files, source.rows_read, source.rows_used)
        sources.add_row(name, *(f"{count:,}" for count in counts), reasons or "none")
    result_console.print(splits, "", sources, sep="\n")
    for table, share in summary.join_shares.items():
        result_console.print(f"\n{share:.1%} of impressions find their row in {table}.")


def _print_outcomes(summary: "Summary") -> None:
    for source, join in summary.joins.items():
        outcomes, key = summary.sources[source], "its id" if join.by_id else "user, item and time"
        found = f"{outcomes.rows_used:,} of {outcomes.rows_read:,} {source}"
        result_console.print(f"\n{found} are the first of an impression, found by {key}.")
        seen = 0
        for seconds, count in join.delays.items():
            seen += count
            if (share := seen / sum(join.delays.values())) >= 0.1:
                result_console.print(f"{share:6.1%} came within {seconds:,} s")


def _print_objectives(summary: "Summary") -> None:
    table = Table("Objective", "Split", "Impressions", "Rate", "From (UTC)", "To", box=None)
    for name, periods in summary.objectives.items():
        for split, period in periods.items():
            times = map(readable_time, (period.first_time, period.last_time))
            table.add_row(name, split, f"{period.impressions:,}", f"{period.rate:.2%}", *times)
    if table.rows:
        result_console.print("", table, sep="\n")


def _print_habits(summary: "Summary", data: Data) -> None:
    assert summary.habits
    habits = summary.habits
    page_gap, repeat_window = map(spell_duration, (habits.page_gap, habits.repeat_window))
    rule = f"a user's rows at most {page_gap} apart"
    if data.columns.request:
        rule = f"rows with one {data.columns.request}, and {rule}"
    lines = [f"A request is {rule}, and has one history."]
    if summary.pages:
        lines.append(
            f"Pages of several rows: {summary.pages:,}, with {summary.in_pages:,} impressions, "
            f"or {summary.in_pages / summary.pages:.1f} each."
        )
    lines.append(f"A user's rows of one item at most {repeat_window} apart are one impression.")
    if habits.click_window:
        window = spell_duration(habits.click_window)
        lines.append(f"A click row belongs to the item's latest row, up to {window} earlier.")
    if habits.late_click_window:
        window = spell_duration(habits.late_click_window)
        lines.append(f"Clicked rows are stamped late: each joins a request up to {window} earlier.")
    delay = data.history_delay // MILLISECOND
    if "outcomes" in summary.sources and not data.behaviors:
        lines.append("A click counts as known from its own time in the table of outcomes.")
    elif data.behaviors:
        wait = spell_duration(max(delay, summary.clock_step))
        lines.append(f"A click counts as known {wait} after its time in the behaviour log.")
    else:
        wait = spell_duration(max(delay, habits.page_gap, 1))
        start = (
            "its own row" if habits.click_window or habits.late_click_window else "its impression"
        )
        lines.append(f"A click counts as known {wait} after {start}, and never within its request.")
    result_console.print("", *lines, sep="\n")
