"""Keeps items that are newer than the live model from tilting the comparison.

The candidate's catalogue has the whole test period's items, which it will not have of tomorrow.
So the live model is told their features, as a caller can. In histories both go without them,
since a model from 0.2.1 cannot be told them there.
"""

from dataclasses import replace

import numpy as np
import polars as pl

from pipeline.evaluation.blocks import Blocks
from pipeline.evaluation.requests import Arrays, Caller, Questions
from pipeline.ingestion.catalog import missing_value

_ROUNDING = 1e-6


def level_answers(
    live: Caller,
    candidate: Caller,
    blocks: Blocks,
    questions: Questions,
    catalog: pl.DataFrame,
    answers: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The live model's answers, and the candidate's `answers` on the same terms."""
    new = _new_to(live, blocks, catalog)
    if not new:
        return live.ask(blocks, questions), answers
    features = _features(live, blocks.impressions["item"], catalog)
    if "event/item" not in blocks.events:
        return live.ask(blocks, questions, features), answers
    is_new = pl.col("event/item").is_in(new)
    nameless = pl.when(~is_new).then("event/item").otherwise(pl.lit(""))
    block = blocks.impressions["block"].to_numpy()[questions.moment]
    again = np.isin(block, blocks.events.filter(is_new)["block"])
    hidden, ours = replace(blocks, events=blocks.events.with_columns(nameless)), answers.copy()
    ours[again] = candidate.ask(hidden, Questions(*(each[again] for each in questions)))
    return live.ask(hidden, questions, features), ours


def _new_to(live: Caller, blocks: Blocks, catalog: pl.DataFrame) -> list[str]:
    """The items whose given features change a score, as the model's own catalogue lacks them."""
    if not live.config.features_of("item"):
        return []
    in_events = blocks.events.get_column("event/item", default=pl.Series(dtype=pl.String))
    items = pl.concat([blocks.impressions["item"], in_events]).unique().sort()
    first = np.zeros(len(items), np.int64)
    each_item = Blocks(
        blocks.impressions[first].with_columns(items), blocks.events[:0], blocks.clock
    )
    questions = Questions(first, np.arange(len(items)))
    described = live.ask(each_item, questions, _features(live, items, catalog))
    blank = live.ask(each_item, questions, _features(live, items, catalog[:0]))
    return items.filter(np.abs(described - blank) > _ROUNDING * blank).to_list()


def _features(live: Caller, items: pl.Series, catalog: pl.DataFrame) -> Arrays:
    """A feature that the config no longer has in that form is missing."""
    rows = items.to_frame("item").join(catalog, on="item", how="left", maintain_order="left")
    ours, features = live.data_config.features_of("item"), {}
    for name, feature in live.config.features_of("item").items():
        value = missing_value(feature)
        if name in ours and ours[name].type == feature.type:
            value = pl.col(f"catalog/{name}").fill_null(value)
        features[name] = live.as_input(name, rows.with_columns(value=value)["value"])
    return features
