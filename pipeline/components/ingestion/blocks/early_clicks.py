"""Catches a behaviour log that stamps a click just before its own impression."""

import polars as pl

from pipeline.components.ingestion.blocks.events import event_column
from pipeline.components.ingestion.tally import Tally
from pipeline.config import Config
from pipeline.config.values import MILLISECOND
from pipeline.records import Clock

_MOMENTS = 60  # seconds
_DELAYS = (1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600)
_MIN_CLICKS, _MIN_SHARE, _MIN_RATIO = 10, 0.2, 4
_HARMLESS_SHARE = 0.005


def tally_leads(
    impressions: pl.DataFrame,
    events: pl.DataFrame,
    catalog: pl.DataFrame,
    clock: Clock,
    config: Config,
    tally: Tally,
) -> None:
    """Counts, by label, the seconds since the newest visible event of the impression's content."""
    content = [event_column(field) for field in config.event_fields if field != "kind"]
    shown = impressions.select("user", "item", "time", "label")
    if content != ["item"]:
        shown = shown.join(catalog.select("item", *content), on="item", maintain_order="left")
    delay = config.data.history_delay
    matched = shown.with_columns(latest=clock.cutoff(pl.col("time"), delay) - 1).join_asof(
        events.select("user", *content, latest="time", happened="time"),
        on="latest",
        by=["user", *content],
        check_sortedness=False,
    )
    lead = (pl.col("time") - delay // MILLISECOND - pl.col("happened") + 999) // 1000
    for label in (0, 1):
        leads = matched.filter(pl.col("label") == label).select(lead).to_series()
        tally.count_values(f"leads/{label}", leads.clip(0, 2 * _DELAYS[-1]).fill_null(-1))


def early_click_problem(tally: Tally, clock: Clock, config: Config) -> str | None:
    unclicked, clicked = (tally.histogram(f"leads/{label}") for label in (0, 1))
    window = _MOMENTS + min(clock.step // 1000, _MOMENTS)

    def share(leads: pl.DataFrame, after: int) -> float:
        near = leads.filter(pl.col("key").is_between(after + 1, after + window))
        return int(near["count"].sum()) / max(1, int(leads["count"].sum()))

    before_click, before_skip = share(clicked, 0), share(unclicked, 0)
    if clicked["count"].sum() < _MIN_CLICKS or unclicked.is_empty():
        return None
    if before_click < max(_MIN_SHARE, _MIN_RATIO * before_skip):
        return None
    harmless = (d for d in _DELAYS if share(clicked, d) - share(unclicked, d) < _HARMLESS_SHARE)
    seconds = next(harmless, _DELAYS[-1]) + config.data.history_delay.total_seconds()
    return (
        f"data.behaviors seems to stamp clicks before their own impressions: {before_click:.0%} "
        f"of clicks, and {before_skip:.0%} of other impressions, follow an event of the same "
        f"content within {window} seconds. A model would read the label from the history. "
        f"Set data.history_delay to {seconds:g}s."
    )
