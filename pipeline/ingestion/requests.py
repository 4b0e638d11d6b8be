"""From a log's rows to impressions, each with the request that it was ranked in.

An impression has four times: `time`, when its request was made; `shown`, the stamp of its own
row; `labelled`, that of the first row to report its click; and `clicked`, when it became an event,
which the `history` role can make earlier.
"""

from dataclasses import dataclass

import polars as pl

from pipeline.config.data import Data
from pipeline.ingestion.habits import item_repeats, same_as_before
from pipeline.ingestion.ids import is_stranger
from pipeline.ingestion.partitions import FURTHER_LABELS, changes
from pipeline.ingestion.reading.rows import CLICKED_AT
from pipeline.ingestion.set_aside import CLICK_ROW, NO_USER, REPEAT, Ledger
from pipeline.ingestion.summary import Habits
from pipeline.records import DAY

_LONGEST_PAGE = 60  # gaps; a robot that never pauses would otherwise make one request
_LONGEST_REQUEST = DAY  # after this, its id is taken to be reused


@dataclass
class PageCounts:
    impressions: int = 0
    pages: int = 0  # requests of several rows
    in_pages: int = 0


def as_requested(
    rows: pl.DataFrame, habits: Habits, data: Data, ledger: Ledger
) -> tuple[pl.DataFrame, PageCounts]:
    """Both are in order of user and time. `request` becomes a number, counted for each user."""
    if habits.click_window and "clicked" not in rows:
        # A stranger's click cannot find its row, and would pass for a second impression.
        read, rows = len(rows), rows.filter(~is_stranger())
        ledger.set_aside("impressions", NO_USER, read - len(rows))
    rows = _with_click_times(rows.with_columns(shown="time"))
    named = data.columns.request is not None
    if named:
        rows = _with_named_requests(rows)
    rows = _folded(rows.with_row_index(), habits, data, ledger)
    rows = _with_page_times(rows, habits)
    request = ["time"]
    if named:
        request.append("request")
        earliest = pl.col("time").min().over("user", "request")
        rows = rows.with_columns(
            time=pl.when(pl.col("request").is_null()).then("time").otherwise(earliest)
        )
    rows = rows.sort(pl.col("user").rle_id(), *request, "index").drop("index")
    number = changes(["user", *request]).cum_sum()
    first = pl.when(changes(["user"])).then(number).forward_fill()
    sizes = rows.select(number.rle().struct.field("len")).to_series()
    pages = sizes.filter(sizes > 1)
    counts = PageCounts(len(rows), len(pages), int(pages.sum()))
    return rows.with_columns(request=number - first), counts


def _with_click_times(rows: pl.DataFrame) -> pl.DataFrame:
    """A table of outcomes has given its own. A row marked for histories is an event too."""
    labelled = (
        pl.col("clicked") if "clicked" in rows else pl.when(pl.col("label") == 1).then("time")
    )
    if CLICKED_AT in rows:
        labelled = pl.coalesce(CLICKED_AT, labelled)
    marked = [pl.when(pl.col("history") == 1).then("time")] if "history" in rows else []
    rows = rows.with_columns(labelled=labelled, clicked=pl.min_horizontal(labelled, *marked))
    return rows.drop("history", CLICKED_AT, strict=False)


def _with_named_requests(rows: pl.DataFrame) -> pl.DataFrame:
    """Tells the uses of one id apart. An empty id becomes null."""
    use = (pl.col("time") - pl.col("time").min().over("user", "request")) // _LONGEST_REQUEST
    request = pl.concat_str(use, "request", separator=" ")
    return rows.with_columns(request=pl.when(pl.col("request") != "").then(request))


def _folded(rows: pl.DataFrame, habits: Habits, data: Data, ledger: Ledger) -> pl.DataFrame:
    """Makes one impression of the rows that report it. The first gives all but the labels."""
    gap, is_click = pl.col("time").diff(), pl.col("label") == 1
    follows = gap.is_between(int(habits.ties_are_apart), habits.repeat_window)
    if habits.click_window:
        follows |= is_click & (gap <= habits.click_window)
    if data.columns.request:
        follows |= (pl.col("request") == pl.col("request").shift()).fill_null(False)
    repeats = item_repeats(rows).with_columns(follows=follows & same_as_before("user", "item"))
    first = pl.when(~pl.col("follows")).then("index").forward_fill()
    repeats = repeats.with_columns(first=first)
    later = repeats.filter("follows")
    if later.is_empty():
        return rows
    if data.repeats == "keep":
        times = rows["time"].scatter(later["index"], rows["time"].gather(later["first"]))
        return rows.with_columns(times).sort(pl.col("user").rle_id(), "time", "index")

    outcomes = repeats.group_by("first").agg(
        pl.max("label"), FURTHER_LABELS.max(), pl.min("labelled", "clicked")
    )
    clicks = rows["label"].gather(outcomes["first"]) < outcomes["label"]
    ledger.set_aside("impressions", CLICK_ROW, int(clicks.sum()))
    ledger.set_aside("impressions", REPEAT, len(later) - int(clicks.sum()))
    rows = rows.update(outcomes, left_on="index", right_on="first")
    return rows.join(later, on="index", how="anti", maintain_order="left")


def _with_page_times(rows: pl.DataFrame, habits: Habits) -> pl.DataFrame:
    """Rows that follow each other within the gap all get the first one's time."""
    time = pl.col("time")
    is_late_click = (pl.col("label") == 1) & (time.diff() <= habits.late_click_window)
    pauses = changes(["user"]) | ((time.diff() > habits.page_gap) & ~is_late_click)
    elapsed = time - pl.when(pauses).then(time).forward_fill()
    part = elapsed // max(_LONGEST_PAGE * habits.page_gap + habits.late_click_window, 1)
    opens = pauses | (part != part.shift())
    return rows.with_columns(time=pl.when(opens).then(time).forward_fill())
