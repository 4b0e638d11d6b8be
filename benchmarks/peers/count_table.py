"""A log as boosted trees want it: a row of categories, counts and rates for each question.

All of a row's inputs are from strictly before its moment, and its user's history is not cut.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from pipeline.config import Config
from pipeline.config.values import MILLISECOND
from pipeline.evaluation.requests import Questions
from pipeline.evaluation.slicing import slice_field
from pipeline.records import DAY, HOUR, MAX_TIME

_SMOOTHING = 10  # impressions at the mean rate
_MOST_CATEGORIES = 200  # of a column that the trees split on; a larger one gives only its rate
_time, _shown, _clicks = pl.col("time"), pl.col("shown"), pl.col("clicks")


@dataclass(frozen=True)
class CountTable:
    config: Config
    log: pl.DataFrame  # the impressions of all splits, with their items' features

    def rows(
        self, impressions: pl.DataFrame, questions: Questions, frozen_at: int = MAX_TIME
    ) -> pl.DataFrame:
        """Rates count nothing from `frozen_at` on. The names of categories end in `category`."""
        asked = impressions[questions.candidate].with_columns(impressions["time"][questions.moment])
        columns = [
            asked.select(hour=_time % DAY / HOUR, weekday=_time // DAY % 7),
            self._of_user(asked, []).select(pl.all().name.prefix("user ")),
            *self._of_features(asked, frozen_at),
        ]
        return pl.concat(columns, how="horizontal").cast(pl.Float32)

    def _of_features(self, asked: pl.DataFrame, frozen_at: int) -> Iterator[pl.DataFrame]:
        for name in ("item", *self.config.features):
            feature = self.config.features.get(name)
            if feature and feature.is_number:
                yield asked.select(pl.col(slice_field(self.config, name)).alias(name))
                continue
            known = CountTable(self.config, self._by_value(self.log, name))
            each = self._by_value(asked.with_row_index(), name)
            parts = [each.select("index"), known._rate(each, frozen_at)]
            if not feature or feature.of != "user":
                alike = known._of_user(each, ["value"])
                parts += [alike, _is_latest(alike, self._of_user(each, []))]
            means = pl.concat(parts, how="horizontal").group_by("index").mean().sort("index")
            yield means.select(pl.exclude("index").name.prefix(f"{name} "))
            values = known.log["value"].unique().sort()
            if len(values) <= _MOST_CATEGORIES:
                first = each.unique("index", keep="first", maintain_order=True)["value"]
                yield values.search_sorted(first).to_frame(f"{name} category")

    def _by_value(self, rows: pl.DataFrame, name: str) -> pl.DataFrame:
        """A row comes once for each value of a list."""
        feature = self.config.features.get(name)
        value = pl.col(slice_field(self.config, name) if feature else name)
        rows = rows.select(pl.col("^(index|user|time|label)$"), value=value)
        if feature and feature.separator:
            return rows.with_columns(pl.col("value").str.split(feature.separator)).explode("value")
        return rows

    def _rate(self, asked: pl.DataFrame, frozen_at: int) -> pl.DataFrame:
        mean = self.log.filter(_time < frozen_at)["label"].mean()
        past = self._before(asked, ["value"], _time.clip(upper_bound=frozen_at))
        rate = (_clicks + _SMOOTHING * mean) / (_shown + _SMOOTHING)
        return past.select(rate=rate, impressions=_shown, age=_time - pl.col("first"))

    def _of_user(self, asked: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
        keys, visit = ["user", *keys], self.config.data.session_gap // MILLISECOND
        past, older = (self._before(asked, keys, _time - lag) for lag in (0, visit))
        return past.select(
            _shown,
            _clicks,
            ratio=_clicks / _shown,
            since_shown=_time - pl.col("last_shown"),
            since_click=_time - pl.col("last_click"),
            recent_shown=_shown - older["shown"],
            recent_clicks=_clicks - older["clicks"],
        )

    def _before(self, asked: pl.DataFrame, keys: list[str], until: pl.Expr) -> pl.DataFrame:
        """The running totals of each row's keys."""
        moments = self.log.group_by(*keys, "time").agg(shown=pl.len(), clicks=pl.sum("label"))
        totals = moments.sort("time").select(
            *keys,
            pl.col("shown", "clicks").cast(pl.Int64).cum_sum().over(keys),
            first=_time.min().over(keys),
            last_shown=_time,
            last_click=pl.when(_clicks > 0).then(_time).forward_fill().over(keys),
        )
        wanted = asked.select(*keys, "time", until=until - 1, row=np.arange(len(asked)))
        found = wanted.sort("until").join_asof(
            totals, left_on="until", right_on="last_shown", by=keys, check_sortedness=False
        )
        return found.sort("row").with_columns(pl.col("shown", "clicks").fill_null(0))


def _is_latest(alike: pl.DataFrame, whole: pl.DataFrame) -> pl.DataFrame:
    """Whether the user's very last impression, and click, had this value."""
    names = ("since_shown", "since_click")
    return pl.DataFrame({f"least {name}": alike[name] == whole[name] for name in names})
