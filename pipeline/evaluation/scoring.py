"""Scores blocks with an exported model, for the Evaluator, `score` and `compare`."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from pipeline.config.labels import Label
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


def with_chances(results: pl.DataFrame, blocks: Blocks, caller: Caller) -> pl.DataFrame:
    """Adds each score's `chance` at its logged position, if the model has learned positions."""
    if not (caller.slots and "position" in blocks.impressions):
        return results
    factors = caller.slots.at(caller.asks_about, blocks.impressions["position"].to_numpy())
    return results.with_columns(chance=results["score"] * factors)


def score_split(
    caller: Caller, examples_dir: str, split: str, label: Label | None = None
) -> pl.DataFrame:
    """The impressions, with what `scored` gives for one objective, and with each `output/<name>`.

    The test split's scores are the Evaluator's, to the last bit.
    """
    label = label or caller.data_config.labels[0]
    asking = caller.about(label) or caller

    def parts() -> Iterator[pl.DataFrame]:
        for blocks in split_blocks(examples_dir, label.split(split)):
            blocks = blocks.labelled_by(label.key)
            questions = questions_of(blocks, look_ahead=split == TEST)
            outputs, count = asking.outputs(blocks, questions), len(blocks.impressions)
            answers = outputs[asking.config.output_of(asking.asks_about)]
            results = with_chances(scored(blocks, questions, answers), blocks, asking)
            served = {f"output/{name}": values[:count] for name, values in outputs.items()}
            yield blocks.impressions.with_columns(results, **served)

    return pl.concat(parts())
