"""Picks a few test impressions, and asks the model's `explain` signature about them."""

from collections.abc import Callable, Iterable
from itertools import islice

import numpy as np
import polars as pl
import tensorflow as tf

from pipeline.config import Config
from pipeline.evaluation.blocks import read_catalog, split_records
from pipeline.evaluation.loading import loaded
from pipeline.fields import CLOCK_KEYS, block_fields, request_fields
from pipeline.records import TEST, Clock
from pipeline.report.contents import Attended, Candidate, Event, ExplainedHistory
from pipeline.transform.schema import feature_spec
from pipeline.vectors import unpack_vectors
from serving.signatures import ModelInputs

Arrays = dict[str, np.ndarray]  # a block, a request or a signature's outputs
_USERS = 3
_ENOUGH_EVENTS = 10
_BLOCKS_SEARCHED = 300
_CATALOG_PAGES = 3  # some 6 MB; an item beyond them is shown by its id alone


def explain_test_split(config: Config, model_dir: str, examples_dir: str) -> list[ExplainedHistory]:
    with loaded(model_dir) as model:
        sizes = ModelInputs.from_signatures(model.signatures).vectors

        def explain(request: Arrays) -> Arrays:
            vectors = {n: _unpacked(request[n], sizes[n]) for n in sizes.keys() & request.keys()}
            return model.run("explain", request | vectors)

        return explain_blocks(config, examples_dir, explain)


def _unpacked(stored: np.ndarray, size: int) -> np.ndarray:
    packed = pl.Series(stored.ravel().tolist()).cast(pl.String)
    return unpack_vectors(packed, size).reshape(*stored.shape, size)


def explain_blocks(
    config: Config, examples_dir: str, explain: Callable[[Arrays], Arrays]
) -> list[ExplainedHistory]:
    records = split_records(examples_dir, TEST)
    blocks = (_parse(config, record) for record in islice(records, _BLOCKS_SEARCHED))
    chosen = _choose(config, blocks)
    details = _details(config, examples_dir, [block for block, _ in chosen])
    return [
        _history(config, block, shown, explain(_request(config, block, shown)), details)
        for block, shown in chosen
    ]


def _parse(config: Config, record: bytes) -> Arrays:
    block = tf.io.parse_single_example(record, feature_spec(block_fields(config)))
    return {key: values.numpy() for key, values in block.items()}


def _choose(config: Config, blocks: Iterable[Arrays]) -> list[tuple[Arrays, list[int]]]:
    """Each user's last click, and the skip nearest to it. Scores play no part in the choice."""
    found = []
    for block in blocks:
        time, clicked = block["time"], block["label"] == 1
        last = max(np.flatnonzero(clicked), default=len(time) - 1)
        others = np.flatnonzero((clicked != clicked[last]) & (block["item"] != block["item"][last]))
        shown = [last, *sorted(others, key=lambda other: abs(time[other] - time[last]))[:1]]
        clock = Clock(*(block[key][0] for key in CLOCK_KEYS))
        cutoff = clock.cutoff(time[last], config.data.history_delay)
        if events := int(np.sum(block["event/time"] < cutoff)):
            found.append(((len(shown), min(events, _ENOUGH_EVENTS)), block, shown))
    by_user: dict[bytes, tuple[Arrays, list[int]]] = {}
    for _, block, shown in sorted(found, key=lambda each: each[0], reverse=True):
        by_user.setdefault(block["user"][0], (block, shown))
    return list(by_user.values())[:_USERS]


def _request(config: Config, block: Arrays, shown: list[int]) -> Arrays:
    """All of the block's events go in: the model makes its own history cut."""
    places = {"user": ..., "context": (None, shown), "event": None}
    request = {f.input: block[f.key][places[f.owner]] for f in request_fields(config)}
    length = np.array([len(block["event/time"])], np.int64)
    return request | {"time": block["time"][shown[:1]], "history_length": length}


def _details(config: Config, examples_dir: str, blocks: list[Arrays]) -> dict[str, str]:
    """The first history feature of these blocks' items, which says more than an id does."""
    features = [f"catalog/{name}" for name in config.history_features if name in config.categories][
        :1
    ]
    lists = [block.get(name, ()) for block in blocks for name in ("item", "event/item")]
    wanted = [item.decode() for items in lists for item in items]
    if not (features and wanted):
        return {}
    catalog = read_catalog(examples_dir, _CATALOG_PAGES).select("item", *features)
    return dict(catalog.filter(pl.col("item").is_in(wanted)).iter_rows())


def _history(
    config: Config, block: Arrays, shown: list[int], outputs: Arrays, details: dict[str, str]
) -> ExplainedHistory:
    def event(index: int) -> Event:
        fields = {name: block[f"event/{name}"][index].decode() for name in config.event_fields}
        kind = fields.pop("kind", "")
        detail = details.get(fields["item"], "") if "item" in fields else ""
        return Event(name=" · ".join(fields.values()), detail=detail, kind=kind)

    time, groups = block["time"][shown[0]], outputs["history_group"][0]
    evolved = outputs.get("evolved_attention")
    attended = []
    # Events are oldest first, and those that the model did not use are in group -1.
    for group in dict.fromkeys(groups[groups >= 0][::-1]):
        members = np.flatnonzero(groups == group)
        attended.append(
            Attended(
                age=time - block["event/time"][members[-1]],
                events=[event(index) for index in members],
                weights=outputs["attention"][0, :, group].tolist(),
                evolved_weights=[] if evolved is None else evolved[0, :, group].tolist(),
            )
        )
    items = [item.decode() for item in block["item"][shown]]
    candidates = [
        Candidate(item=item, detail=details.get(item, ""), clicked=bool(label), score=score)
        for item, label, score in zip(
            items,
            block["label"][shown],
            outputs[config.output_of(config.labels[0].name)][0],
            strict=True,
        )
    ]
    return ExplainedHistory(candidates=candidates, attended=attended)
