"""Scores blocks with an exported model, for the Evaluator, `score` and `compare`."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from pipeline.evaluation import metrics
from pipeline.evaluation.blocks import Blocks, split_blocks
from pipeline.evaluation.requests import Caller, Questions
from pipeline.records import TEST


def questions_of(blocks: Blocks, look_ahead: bool = True) -> Questions:
    """Each impression at its own moment, and then the pairs of same-moment GAUC."""
    each = np.arange(len(blocks.impressions))
    if blocks.by_request or not look_ahead:
        return Questions(each, each)
    user = blocks.impressions["user"].rle_id().to_numpy()
    first, other = metrics.pairs_ahead(user, blocks.impressions["label"].to_numpy())
    return Questions(np.r_[each, first], np.r_[each, other])


def scored(blocks: Blocks, questions: Questions, answers: np.ndarray) -> pl.DataFrame:
    """A row for each impression: its `score`, and how the pairs that it leads came out."""
    label, count = blocks.impressions["label"].to_numpy(), len(blocks.impressions)
    score = answers[:count]
    ahead = metrics.looked_ahead(label, score, questions.moment[count:], answers[count:])
    return pl.DataFrame({"score": score, **ahead})


def score_split(caller: Caller, examples_dir: str, split: str) -> pl.DataFrame:
    """The impressions with their scores. The test split's are the Evaluator's, to the last bit."""

    def parts() -> Iterator[pl.DataFrame]:
        for blocks in split_blocks(examples_dir, split):
            questions = questions_of(blocks, look_ahead=split == TEST)
            answers = caller.ask(blocks, questions)
            yield blocks.impressions.with_columns(scored(blocks, questions, answers))

    return pl.concat(parts())
