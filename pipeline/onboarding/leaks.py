"""A run's tests for leaks, on the first rows, so that the proposed config is not refused."""

from functools import cached_property

import polars as pl

from pipeline.ingestion.leaks import totals
from pipeline.ingestion.leaks.giveaways import equals_the_label, gives_label_away
from pipeline.ingestion.leaks.ownership import is_fixed, names_the_item, stays_with


class LogSample:
    def __init__(self, rows: pl.DataFrame, roles: dict[str, str], labels: pl.Series | None) -> None:
        """With no labels, the log holds positives only."""
        self.rows = pl.DataFrame({role: rows[roles[role]] for role in ("user", "item", "time")})
        self.labels = labels

    def owner_of(self, text: pl.Series, values: pl.Series) -> str:
        """Takes a column of the log, as text and as a run would read it."""
        for owner in ("item", "user"):
            if stays_with(text, self.rows[owner]):
                return owner
        if self.labels is None and names_the_item(values, self.rows):
            return "item"
        return "context"

    def giveaway(self, values: pl.Series, owner: str) -> str | None:
        """Why a column of the log cannot be a feature, if it gives the label away."""
        if self.labels is None or (owner != "context" and is_fixed(values, self.rows[owner])):
            return None
        evidence = gives_label_away(values, self.labels)
        return evidence and f"it gives the label away ({evidence})"

    def total(self, values: pl.Series, ids: pl.Series, owner: str) -> str | None:
        """The same, if a value of each item or user counts its clicks."""
        by_owner = pl.DataFrame({owner: ids, "value": values}).unique(owner, keep="last")
        evidence = totals.knows_the_clicks(by_owner, self._outcomes[owner], owner)
        if not evidence and self.labels is not None:
            lone = self.rows.with_columns(label=self.labels).filter(pl.col(owner).is_unique())
            lone = lone.join(by_owner, on=owner, maintain_order="left")
            evidence = equals_the_label(lone["value"], lone["label"])
        return evidence and f"it seems to be worked out from the log's own clicks ({evidence})"

    @cached_property
    def _outcomes(self) -> dict[str, pl.DataFrame]:
        rows = self.rows.with_columns(label=1 if self.labels is None else self.labels).drop_nulls()
        return {owner: totals.outcomes(rows, owner) for owner in ("item", "user")}
