"""Catches a behaviour log that stamps a click just before its own impression."""

from typing import NamedTuple

import polars as pl

from pipeline.config import Config
from pipeline.config.values import MILLISECOND, spell_duration
from pipeline.ingestion.blocks.events import event_column
from pipeline.ingestion.scratch import counted
from pipeline.records import Clock

_MOMENTS = 60  # seconds
# The last covers a log in another time zone.
_DELAYS = (1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, *range(3600, 27 * 3600, 3600))
_MIN_CLICKS, _MIN_SHARE, _MIN_RATIO = 10, 0.2, 4
_HARMLESS_SHARE = 0.005
_SURE_CLICKS, _SURE_RATIO = 30, 10  # for events after which skips are that many times rarer


def count_leads(
    impressions: pl.DataFrame,
    events: pl.DataFrame,
    catalog: pl.DataFrame,
    clock: Clock,
    config: Config,
) -> pl.DataFrame:
    """Counts, by label and kind, the seconds since the newest visible event of the same content."""
    content = [event_column(field) for field in config.event_fields if field != "kind"]
    shown = impressions.select("user", "item", "time", "label")
    if content != ["item"]:
        shown = shown.join(catalog.select("item", *content), on="item", maintain_order="left")
    delay = config.data.history_delay
    kind = pl.col("kind") if config.data.event_kinds else pl.lit("")
    matched = shown.with_columns(latest=clock.cutoff(pl.col("time"), delay) - 1).join_asof(
        events.select("user", *content, kind=kind, latest="time", happened="time"),
        on="latest",
        by=["user", *content],
        check_sortedness=False,
    )
    lead = (pl.col("time") - delay // MILLISECOND - pl.col("happened") + 999) // 1000
    lead = pl.when(lead > 2 * _MOMENTS).then((lead + 59) // 60 * 60).otherwise(lead)
    leads = pl.struct("label", "kind", lead=lead.clip(0, 2 * _DELAYS[-1]))
    return counted(matched.select(leads).to_series())


def early_click_problem(counts: pl.DataFrame, clock: Clock, config: Config) -> str | None:
    leads = counts.unnest("key")
    skips, clicks = (int(leads.filter(label=label)["count"].sum()) for label in (0, 1))
    if clicks < _MIN_CLICKS or not skips:
        return None
    common_kinds = leads.group_by("kind").agg(pl.sum("count")).filter(pl.col("count") > _MIN_CLICKS)
    kinds = sorted(common_kinds["kind"].drop_nulls()) if config.data.event_kinds else []
    for part in (leads, *(leads.filter(kind=kind) for kind in kinds)):
        if problem := _problem(_Leads(part, skips, clicks), clock, config):
            return problem
    return None


class _Leads(NamedTuple):
    histogram: pl.DataFrame
    skips: int
    clicks: int

    def shares(self, after: int, within: int) -> tuple[float, float]:
        """Of the clicks, and of the skips, that follow an event by that many seconds."""
        near = self.histogram.filter(pl.col("lead").is_between(after + 1, after + within))
        skips, clicks = (int(near.filter(label=label)["count"].sum()) for label in (0, 1))
        return clicks / self.clicks, skips / self.skips

    def are_sure_clicks(self, within: int) -> bool:
        of_clicks, of_skips = self.shares(0, within)
        clicks, skips = of_clicks * self.clicks, of_skips * self.skips
        enough = clicks >= _SURE_CLICKS and of_clicks > 2 * _HARMLESS_SHARE
        usual = self.skips / (self.skips + self.clicks)
        return enough and skips / (skips + clicks) < usual / _SURE_RATIO


def _problem(leads: _Leads, clock: Clock, config: Config) -> str | None:
    window = _MOMENTS + min(clock.step // 1000, _MOMENTS)
    before_click, before_skip = leads.shares(0, window)
    if before_click < max(_MIN_SHARE, _MIN_RATIO * before_skip):
        if config.data.negatives:  # buyers look first, and never at a sampled item
            return None
        if not (sure := [within for within in _DELAYS if leads.are_sure_clicks(within)]):
            return None
        window = sure[0]
        before_click, before_skip = leads.shares(0, window)

    def is_harmless(delay: int) -> bool:
        of_clicks, of_skips = leads.shares(delay, window)
        return of_clicks - of_skips < _HARMLESS_SHARE

    delay = next(filter(is_harmless, _DELAYS), _DELAYS[-1]) * 1000
    delay += config.data.history_delay // MILLISECOND
    return (
        f"data.behaviors seems to stamp clicks before their own impressions: {before_click:.0%} "
        f"of clicks, and {before_skip:.0%} of other impressions, follow an event of the same "
        f"content within {window} seconds. A model would read the label from the history. "
        f"Check the two logs' time zones, or set data.history_delay to {spell_duration(delay)}."
    )
