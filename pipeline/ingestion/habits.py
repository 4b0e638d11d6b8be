"""How a log records pages and clicks, as the gaps between each user's rows show."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import polars as pl

from pipeline.config.data import Data
from pipeline.config.values import MILLISECOND
from pipeline.ingestion.ids import is_stranger
from pipeline.ingestion.summary import Habits
from pipeline.records import DAY, HOUR, MINUTE, SECOND

# The upper ends of the bands in which gaps are counted. A last band takes all longer gaps.
_BANDS = [n * SECOND for n in (1, 2, 5, 10, 30)] + [n * MINUTE for n in (1, 2, 5, 10, 30)]
_BANDS += [HOUR, 6 * HOUR, DAY]
_REACTION = SECOND  # no click reaches a ranker sooner
_SLOWEST_PAGE = 10 * SECOND
_MIN_ROWS, _MIN_SHARE = 10, 0.01  # of the clicks, for a habit
_NEARLY_ALL, _MANY_TIMES, _SEVERAL_TIMES = 0.85, 5, 3


class _Pairs(NamedTuple):
    """Pairs of neighbouring rows, by band of their gap. Names give the two labels in order."""

    skip_skip: np.ndarray
    skip_click: np.ndarray
    click_skip: np.ndarray
    click_click: np.ndarray


def item_repeats(rows: pl.DataFrame) -> pl.DataFrame:
    """The rows whose user has several of that item, with each such series together."""
    repeated = rows.filter(pl.struct("user", "item").hash().is_duplicated())
    return repeated.sort(pl.col("user").rle_id(), "item", maintain_order=True)


def same_as_before(*columns: str) -> pl.Expr:
    return pl.all_horizontal(pl.col(name).eq_missing(pl.col(name).shift()) for name in columns)


def _no_pairs() -> np.ndarray:
    return np.zeros((4, len(_BANDS)))


@dataclass
class GapCounts:
    rows: int = 0
    clicks: int = 0
    on_the_minute: int = 0
    exact_repeats: int = 0  # which were dropped before the count
    next_items: np.ndarray = field(default_factory=_no_pairs)  # the fields of `_Pairs`
    same_items: np.ndarray = field(default_factory=_no_pairs)

    @classmethod
    def of(cls, impressions: pl.DataFrame, exact_repeats: int) -> "GapCounts":
        """`impressions` are in order of user and time."""
        rows = impressions.select("user", "item", "time", "label").filter(~is_stranger())
        return cls(
            rows=len(rows),
            clicks=int((rows["label"] == 1).sum()),
            on_the_minute=int((rows["time"] % MINUTE == 0).sum()),
            exact_repeats=exact_repeats,
            next_items=_count_pairs(rows, same_as_before("user") & ~same_as_before("item")),
            same_items=_count_pairs(item_repeats(rows), same_as_before("user", "item")),
        )


def _count_pairs(rows: pl.DataFrame, is_pair: pl.Expr) -> np.ndarray:
    labels = 2 * pl.col("label").shift() + pl.col("label")
    pairs = rows.select(gap=pl.col("time").diff(), labels=labels, is_pair=is_pair).filter("is_pair")
    band = np.searchsorted(_BANDS, pairs["gap"].to_numpy())
    counts = np.bincount(4 * band + pairs["labels"].to_numpy(), minlength=4 * (len(_BANDS) + 1))
    return counts.reshape(-1, 4)[:-1].T


def find_habits(counts: GapCounts, data: Data) -> Habits:
    skips, clicks = counts.rows - counts.clicks, counts.clicks
    neighbours, repeats = _Pairs(*counts.next_items), _Pairs(*counts.same_items)
    if data.page_gap is None:
        page_gap = _page_gap(neighbours, skips + clicks)
    else:
        page_gap = data.page_gap // MILLISECOND
    if not (skips and clicks):  # with no skips to compare, a repeat looks like any other row
        return Habits(page_gap=page_gap, repeat_window=60 * page_gap)
    is_coarse = counts.on_the_minute > _NEARLY_ALL * (skips + clicks)
    # Equal rows show how often showings share a time.
    equal_rows = counts.exact_repeats * is_coarse
    late_clicks = _echoes(neighbours.skip_click, neighbours.skip_skip, skips, clicks)
    # In an event stream, a cart is no showing: it answers the item's view in that visit.
    has_kinds = data.is_event_stream and data.columns.kind == data.columns.label
    visit = data.session_gap // MILLISECOND if has_kinds else 0
    return Habits(
        page_gap=page_gap,
        repeat_window=max(page_gap, _resend_window(repeats, skips, clicks)),
        click_window=max(visit, _click_window(repeats, equal_rows, skips, clicks)),
        late_click_window=_last_band(late_clicks, HOUR) if page_gap else 0,
        ties_are_apart=bool(equal_rows > repeats.skip_click[0] / 2),
    )


def _page_gap(pairs: _Pairs, rows: int) -> int:
    """Rows seconds apart are one page if a click on one all but rules out the next."""
    after_skip = pairs.skip_skip + pairs.skip_click
    after_click = pairs.click_skip + pairs.click_click
    expected = after_click * pairs.skip_click / np.maximum(after_skip, 1)
    common = (after_skip + after_click > rows / 10) & (expected > 3 * _MIN_ROWS)
    exclusive = common & (pairs.click_click < expected / 2)
    return max(_REACTION, _last_band(exclusive, _SLOWEST_PAGE))


def _resend_window(pairs: _Pairs, skips: int, clicks: int) -> int:
    """A click may be sent again, or be stamped before the row that shows its item."""
    resent = _echoes(pairs.click_click, pairs.click_skip, skips, clicks)
    # No ranker answers a click within a minute by showing that very item again.
    after_skips = (pairs.skip_skip + pairs.skip_click) / skips
    prompt = pairs.click_click / clicks > np.maximum(_SEVERAL_TIMES * after_skips, _MIN_SHARE)
    resent |= prompt & (pairs.click_click >= _MIN_ROWS) & (np.array(_BANDS) <= MINUTE)
    overtaken = (pairs.click_skip >= _MIN_ROWS) & (pairs.click_click <= pairs.click_skip / 50)
    overtaken &= pairs.click_skip / clicks > _MANY_TIMES * pairs.skip_skip / skips
    overtaken &= np.array(_BANDS) <= MINUTE
    overtaken &= pairs.click_skip[overtaken].sum() > clicks / 2
    return _last_band(resent | overtaken, HOUR)


def _click_window(pairs: _Pairs, equal_rows: int, skips: int, clicks: int) -> int:
    """Some logs hold a row for each showing, and another for its click."""
    if clicks < _MIN_ROWS:
        return 0
    unshown_clicks = 1 - (pairs.skip_click + pairs.click_click).sum() / clicks
    shown_again = pairs.skip_skip + pairs.click_skip
    first_skips = 1 - shown_again.sum() / skips
    if first_skips * clicks >= 2 * _MIN_ROWS and unshown_clicks < first_skips / 20:
        return DAY
    shown_again[0] += equal_rows
    return _last_band(_echoes(pairs.skip_click, shown_again, skips, clicks), DAY)


def _echoes(then_click: np.ndarray, then_skip: np.ndarray, skips: int, clicks: int) -> np.ndarray:
    """The bands in which the item's next row is too surely a click to be a new impression."""
    echoes = (then_click >= _MIN_ROWS) & (then_click > _NEARLY_ALL * (then_click + then_skip))
    echoes &= then_click / clicks > _MANY_TIMES * then_skip / skips
    return echoes & (then_click[echoes].sum() >= _MIN_SHARE * clicks)


def _last_band(chosen: np.ndarray, limit: int) -> int:
    ends = [end for end, is_chosen in zip(_BANDS, chosen, strict=True) if is_chosen]
    return max((end for end in ends if end <= limit), default=0)
