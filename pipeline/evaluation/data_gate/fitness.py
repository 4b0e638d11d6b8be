"""What any data must be, before it is trained on."""

from collections.abc import Iterator

from pipeline.config import Config
from pipeline.errors import GateRefusal
from pipeline.ingestion.set_aside import NO_IMPRESSION
from pipeline.ingestion.summary import Summary
from pipeline.records import TRAIN

_MOST_UNHERALDED = 0.2  # of a funnel's outcomes


def require_fitness(config: Config, summary: Summary, *more: str) -> None:
    if reasons := list(unfit(config, summary)):
        raise GateRefusal("\n".join(["The data is not fit to train on.", *reasons, *more]))


def unfit(config: Config, summary: Summary) -> Iterator[str]:
    """Each reason not to train, with its next step."""
    yield from (leak.message for leak in summary.leaks)
    for name, split in summary.splits.items():
        if not split.impressions:
            yield (
                f"The {name} split is empty. Equal times stay in one split, so check the time "
                "column, data.split and data.exclude."
            )
        elif split.clicks in (0, split.impressions):
            which = "Every" if split.clicks else "No"
            yield (
                f"{which} impression of the {name} split's {split.impressions:,} is a click. Check "
                "data.columns.label and data.positive; for a log of positives, set data.negatives."
            )
    yield from _unfit_objectives(config, summary)
    for source in summary.joins:
        outcomes = summary.sources[source]
        share = 1 - outcomes.set_aside.get(NO_IMPRESSION, 0) / outcomes.rows_read
        if share < config.gate.min_join_share:
            yield (
                f"Only {share:.1%} of the outcomes in {config.sources[source].path} find an "
                "impression. Check the two tables' ids and time zones, and the objective's window. "
                "If this is meant, lower gate.min_join_share."
            )
    for table, share in summary.join_shares.items():
        if share < config.gate.min_join_share:
            path = config.sources[table].path
            yield (
                f"Only {share:.1%} of impressions find their row in {path}. "
                "Check that its ids are spelled as in the log or, if this is meant, lower "
                "gate.min_join_share."
            )


def _unfit_objectives(config: Config, summary: Summary) -> Iterator[str]:
    for name, periods in summary.objectives.items():
        for split, period in periods.items():
            if not period.impressions:
                yield (
                    f"objectives.{name} has no {split} impression whose window has closed. Bring "
                    "a longer log and all of its outcomes, or shorten the window."
                )
            elif period.outcomes in (0, period.impressions):
                yield (
                    f"objectives.{name}: {period.outcomes:,} of the {period.impressions:,} {split} "
                    f"impressions have it. Check its data, or lengthen data.split.{split}."
                )
        outcomes, unheralded = periods[TRAIN].outcomes, periods[TRAIN].unheralded
        if unheralded > _MOST_UNHERALDED * outcomes:
            yield (
                f"objectives.{name}: {unheralded:,} of {outcomes:,} outcomes follow no "
                f"{config.objectives[name].after}. Remove `after`, or check the two."
            )
