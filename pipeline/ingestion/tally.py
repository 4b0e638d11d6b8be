"""What workers learn from their part of the data, in a form that merges in any order."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import polars as pl

from pipeline.ingestion.reading.layout import ROW
from pipeline.ingestion.reading.rows import FILE

MAX_LISTED_ROWS = 1_000_000
SAMPLED_ROWS, ROWS_OF_A_PERIOD = 100_000, 1000
Key = tuple[str, ...]


def _sum(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.group_by("key").agg(pl.all().sum())


def earliest_values(frame: pl.DataFrame) -> pl.DataFrame:
    """Each item's earliest value, with the range of its values and how often it was seen."""
    first = pl.col("time") == pl.col("time").min().over("item")
    return (
        frame.with_columns(pl.when(first).then("value").alias("value"))
        .group_by("item")
        .agg(pl.col("time", "value", "low").min(), pl.col("high").max(), pl.col("seen").sum())
    )


def first_sampled(rows: pl.DataFrame) -> pl.DataFrame:
    """The rows with the lowest `draw`, which are the same however the log is partitioned."""
    last_draw = pl.col("draw").bottom_k(SAMPLED_ROWS).max()
    return rows.filter(pl.col("draw") <= last_draw)


def first_of_each_period(rows: pl.DataFrame) -> pl.DataFrame:
    last_draw = pl.col("draw").bottom_k(ROWS_OF_A_PERIOD).max().over("period")
    return rows.filter(pl.col("draw") <= last_draw)


# How frames merge, by the first part of their key.
_MERGES: dict[str, Callable[[pl.DataFrame], pl.DataFrame]] = {
    "histogram": _sum,
    "bad": lambda frame: frame.sort(FILE, ROW).head(MAX_LISTED_ROWS),
    "table": lambda frame: frame,
    "first_seen": lambda frame: frame.group_by("item").agg(pl.col("time").min()),
    "item_values": earliest_values,
    "event_values": earliest_values,
    "sample": first_sampled,
    "flat_sample": first_of_each_period,
}


@dataclass
class Tally:
    counts: Counter[Key] = field(default_factory=Counter)
    frames: dict[Key, pl.DataFrame] = field(default_factory=dict)
    lowest: dict[Key, int] = field(default_factory=dict)
    highest: dict[Key, int] = field(default_factory=dict)
    # Errors travel as data, because runners rewrite exceptions.
    problems: list[str] = field(default_factory=list)

    def count_values(self, name: str, values: pl.Series) -> None:
        counts = values.alias("key").value_counts()
        self.frames["histogram", name] = counts.cast({"count": pl.Int64})

    def histogram(self, name: str) -> pl.DataFrame:
        """The columns `key` and `count`, in order of key."""
        empty = pl.DataFrame(schema={"key": pl.Int64, "count": pl.Int64})
        return self.frames.get(("histogram", name), empty).sort("key")

    def note_range(self, name: str, values: pl.Series) -> None:
        if len(values):
            array = values.to_numpy()
            self.lowest[name,], self.highest[name,] = int(array.min()), int(array.max())

    def set_aside(self, source: str, reason: str, count: int) -> None:
        self.counts["set_aside", source, reason] += count

    def set_aside_bad(self, source: str, bad: pl.DataFrame) -> None:
        for reason, count in bad["reason"].value_counts().iter_rows():
            self.set_aside(source, reason, count)
        if len(bad):
            self.frames["bad",] = pl.concat([self.frames.get(("bad",), bad.clear()), bad])

    def reasons(self, source: str) -> dict[str, int]:
        counts = sorted(self.counts.items())
        return {key[2]: n for key, n in counts if key[:2] == ("set_aside", source) and n}


def merge(tallies: Iterable[Tally]) -> Tally:
    total = Tally()
    frames: dict[Key, list[pl.DataFrame]] = {}
    for tally in tallies:
        total.counts.update(tally.counts)
        total.problems = sorted({*total.problems, *tally.problems})
        for key, value in tally.lowest.items():
            total.lowest[key] = min(value, total.lowest.get(key, value))
        for key, value in tally.highest.items():
            total.highest[key] = max(value, total.highest.get(key, value))
        for key, frame in tally.frames.items():
            frames.setdefault(key, []).append(frame)
    for key, parts in frames.items():
        whole = pl.concat(parts, how="diagonal")
        total.frames[key] = _MERGES[key[0]](whole) if len(parts) > 1 or key == ("bad",) else whole
    return total
