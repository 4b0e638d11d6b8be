"""Asks a model about stored impressions as a caller would, through a served signature."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from pipeline.config import Config
from pipeline.config.labels import Label
from pipeline.evaluation.blocks import Blocks
from pipeline.fields import request_fields
from pipeline.records import CLICK, reads_clicks_alone
from pipeline.slots import SlotEffects
from pipeline.vectors import unpack_vectors
from serving.saved_model import LoadedModel
from serving.signatures import ModelInputs
from serving.threads import side_by_side

Arrays = dict[str, np.ndarray]
_MOST_CANDIDATES = 32  # in one row of a request
# What one request may hold, for its tensors to stay in the processor's cache.
_EVENTS_AT_ONCE, _PAIRS_AT_ONCE, _CANDIDATES_AT_ONCE = 4000, 20_000, 2000


class Questions(NamedTuple):
    """Each asks for the score of one impression's item and context, at the moment of another."""

    moment: np.ndarray
    candidate: np.ndarray


@dataclass(frozen=True)
class Caller:
    """Sends a model the blocks that were written under `data_config`."""

    model: LoadedModel
    config: Config  # the model's own
    data_config: Config
    slots: SlotEffects | None = None
    objective: str | None = None  # the one that it asks about. By default, the model's main one

    def about(self, label: Label) -> "Caller | None":
        """For an objective of the data, by its name. A main one can also be met by the model's."""
        if label.name in (own.name for own in self.config.labels):
            return replace(self, objective=label.name)
        return replace(self, objective=None) if label.is_main else None

    @property
    def asks_about(self) -> str:
        return self.objective or self.config.labels[0].name

    def ask(
        self, blocks: Blocks, questions: Questions, item_features: Arrays | None = None
    ) -> np.ndarray:
        output = self.config.output_of(self.asks_about)
        return self.outputs(blocks, questions, item_features)[output]

    def outputs(
        self, blocks: Blocks, questions: Questions, item_features: Arrays | None = None
    ) -> Arrays:
        """`item_features` describe each impression's item, should the model's catalogue lack it."""
        blocks = self._with_own_events(blocks)
        impressions, config = blocks.impressions, self.config
        start, end = self.known_events(blocks)
        start = np.maximum(start, end - config.events_read)
        of_user, of_item = (self._inputs(impressions, owner) for owner in ("user", "context"))
        of_user["time"] = of_item.pop("time")
        of_item |= item_features or {}
        of_event = self._inputs(blocks.events, "event")

        signature = "with_item_features" if item_features else "serving_default"
        names = sorted(self.model.signatures[signature].outputs)
        outputs = {name: np.empty(len(questions.moment), np.float32) for name in names}

        def answer(asked: np.ndarray) -> tuple[np.ndarray, Arrays]:
            moment, candidates = questions.moment[asked[:, 0]], questions.candidate[asked]
            lengths = end[moment] - start[moment]
            events = np.maximum(end[moment, None] - 1 - np.arange(lengths.max()), 0)
            request = {name: values[moment] for name, values in of_user.items()}
            request |= {name: values[candidates] for name, values in of_item.items()}
            request |= {name: values[events] for name, values in of_event.items()}
            request["history_length"] = lengths
            return asked, self.model.run(signature, request)

        requests = _requests(_first_of_moment(impressions)[questions.moment], end - start)
        for asked, reply in side_by_side(answer, requests):
            for name, values in reply.items():
                outputs[name][asked] = values
        return outputs

    def as_input(self, name: str, values: pl.Series) -> np.ndarray:
        """Stored values, as the model takes them for this input."""
        if name in self.config.vectors:
            size = ModelInputs.from_signatures(self.model.signatures).vectors[name]
            return unpack_vectors(values, size)
        return as_input(values)

    def _inputs(self, table: pl.DataFrame, owner: str) -> Arrays:
        fields = (field for field in request_fields(self.config) if field.owner == owner)
        return {field.input: self.as_input(field.input, table[field.key]) for field in fields}

    def _with_own_events(self, blocks: Blocks) -> Blocks:
        if reads_clicks_alone(self.config, self.data_config):
            return replace(blocks, events=blocks.events.filter(pl.col("event/kind") == CLICK))
        return blocks

    def known_events(self, blocks: Blocks) -> tuple[np.ndarray, np.ndarray]:
        """Each impression's rows of events. None is one that the data holds to be unknown."""
        block, time = (blocks.impressions[name].to_numpy() for name in ("block", "time"))
        delay = max(self.config.data.history_delay, self.data_config.data.history_delay)
        end = blocks.events_before(block, blocks.clock.cutoff(time, delay))
        return blocks.events_before(block, np.zeros_like(time)), end


def as_input(values: pl.Series) -> np.ndarray:
    return (values.cast(pl.Binary) if values.dtype == pl.String else values).to_numpy()


def _first_of_moment(impressions: pl.DataFrame) -> np.ndarray:
    """For each impression, the first of those that share its block and its time."""
    moments = impressions.select(pl.struct("block", "time").rle_id()).to_series().to_numpy()
    return np.searchsorted(moments, moments)


def _requests(moment: np.ndarray, history_length: np.ndarray) -> Iterator[np.ndarray]:
    """Arranges the questions as [rows, candidates], with one moment to a row and no padding."""
    questions = pl.DataFrame({"moment": moment, "length": history_length[moment]}).with_row_index()
    part = pl.int_range(pl.len()).over("moment") // _MOST_CANDIDATES
    rows = questions.group_by("length", "moment", part=part).agg("index")
    rows = rows.with_columns(width=pl.col("index").list.len()).sort("length", "moment", "part")
    for (width,), alike in rows.group_by("width"):
        asked = alike["index"].explode().to_numpy().reshape(-1, width)
        lengths = alike["length"].to_numpy()
        shares = [lengths / _EVENTS_AT_ONCE, lengths * width / _PAIRS_AT_ONCE]
        load = np.maximum(np.maximum(*shares), width / _CANDIDATES_AT_ONCE)
        yield from np.split(asked, np.flatnonzero(np.diff(np.cumsum(load) // 1)) + 1)
